package incidents

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/test/testbed"
)

// failShares has a fault take a member's lists of its partitions. Those with which it starts get through.
func (g *gateway) failShares(resource string, fault http.HandlerFunc) {
	g.answer("list "+resource, func(w http.ResponseWriter, r *http.Request) {
		if sharePattern.MatchString(r.URL.Query().Get("labelSelector")) {
			fault(w, r)
		} else {
			g.upstream.ServeHTTP(w, r)
		}
	})
}

var sharePattern = regexp.MustCompile(`partition in \(\d`)

func TestAKindThatFailsDoesNotHaveOthersListedInALoop(t *testing.T) {
	s := newSite(t)
	s.startServer("server", direct)
	g := s.newGateway(s.APIServerAddress())
	g.failShares("secrets", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the conversion webhook is down", http.StatusInternalServerError)
	})
	s.startMember("a", g.route)
	s.applyRing(libraryRing)
	s.await("The Ring reported it", time.Now(), func() error { return s.reports("Cannot list secrets") })

	const listsAtStart = 2 // One is for the empty cache, and one for drains.
	s.await("The kind had been tried five times", time.Now(), func() error {
		if tries := g.requests()["list secrets"] - listsAtStart; tries < 5 {
			return fmt.Errorf("only %d tries", tries)
		}
		return nil
	})
	testbed.Equal(t, "lists of the other kind", g.requests()["list configmaps"], listsAtStart+1)
	t.Log(g.requests())

	g.answer("list secrets", nil)
	mended := time.Now()
	s.populate(libraryRing, 1)
	t.Logf("The member was at work after %s", time.Since(mended).Round(time.Second/10))
}

func TestPartitionsLeaveAMemberWhoseListsAreCutOff(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(*gateway, *http.Request){
		"stream reset":      func(*gateway, *http.Request) { panic(http.ErrAbortHandler) },
		"connection closed": func(g *gateway, _ *http.Request) { g.front.Thaw() },
		"ended early":       func(*gateway, *http.Request) {},
		"stalled":           func(_ *gateway, r *http.Request) { <-r.Context().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			if name != "stream reset" {
				testbed.Long(t)
			}
			stageCutList(newSite(t), cut)
		})
	}
}

func stageCutList(s *site, cut func(*gateway, *http.Request)) {
	s.startServer("server", direct)
	s.startMember("a", direct)
	s.createRing(libraryRing, 1)
	g := s.newGateway(s.APIServerAddress())
	g.failShares("configmaps", func(w http.ResponseWriter, r *http.Request) {
		whole := httptest.NewRecorder()
		r.Header.Del("Accept-Encoding")
		g.upstream.ServeHTTP(whole, r)
		maps.Copy(w.Header(), whole.Header())
		w.Header().Del("Content-Length")
		_, _ = io.CopyN(w, whole.Body, int64(whole.Body.Len()/2))
		_ = http.NewResponseController(w).Flush()
		cut(g, r)
	})
	s.startMember("b", g.route)
	s.await("The member had a share", time.Now(), func() error { return testbed.Contains(s.leases(libraryRing), "-b-") })

	joined := time.Now()
	s.await("The Ring reported it", joined, func() error { return s.reports("Cannot list configmaps") })
	s.await("The partitions moved", joined, func() error {
		ring := s.ring(libraryRing)
		for _, row := range table.Read(&ring.Status).Rows {
			if strings.Contains(row.Name, "-a-") && row.Partitions.Len() == partitions {
				return nil
			}
		}
		return fmt.Errorf("the status is %+v", ring.Status)
	})
	s.awaitWork(joined)
}
