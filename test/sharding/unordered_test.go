package sharding

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

var versionField = regexp.MustCompile(`"resourceVersion":"(\d)`)

// unordered shows ConfigMaps as an aggregated API might, with a letter before each resourceVersion.
// It calls hold before it passes on each event or answer.
func unordered(request *http.Request, next http.RoundTripper, hold func()) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.RawQuery = strings.ReplaceAll(request.URL.RawQuery, "resourceVersion=v", "resourceVersion=")
	if request.Body != nil {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return nil, err
		}
		body = bytes.ReplaceAll(body, []byte(`"resourceVersion":"v`), []byte(`"resourceVersion":"`))
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	return rewriteJSON(request, next, func(line []byte) []byte {
		hold()
		return versionField.ReplaceAll(line, []byte(`"resourceVersion":"v$1`))
	})
}

// rewriteJSON asks for the answer as JSON, and passes each of its lines through rewrite as it comes.
func rewriteJSON(
	request *http.Request, next http.RoundTripper, rewrite func(line []byte) []byte,
) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Accept", strings.ReplaceAll(request.Header.Get("Accept"), "vnd.kubernetes.protobuf", "json"))
	response, err := next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	original := response.Body
	reader, writer := io.Pipe()
	response.Body, response.ContentLength = reader, -1
	go func() {
		defer original.Close()
		for lines := bufio.NewReader(original); ; {
			line, err := lines.ReadBytes('\n')
			if _, closed := writer.Write(rewrite(line)); err != nil || closed != nil {
				writer.CloseWithError(err)
				return
			}
		}
	}()
	return response, nil
}

func TestADrainOnAnAPIWithUnorderedVersions(t *testing.T) {
	s := startRing(t)
	root, log := s.fill()[0], &journal{}
	var lagging sync.RWMutex
	a := s.newReplica("a", cluster.Config, ctrl.Options{})
	a.network = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !strings.Contains(request.URL.Path, "/configmaps") {
			return next.RoundTrip(request)
		}
		if is(request, http.MethodGet, "configmaps/0") {
			log.add("read")
		}
		return unordered(request, next, func() {
			if request.URL.Query().Has("watch") && strings.Contains(request.URL.Query().Get("labelSelector"), s.partition) {
				lagging.RLock()
				defer lagging.RUnlock()
			}
		})
	}
	s.join(a, shard.Options{})
	name := root.Name // The patches below write to root.
	s.addController(a, func(ctx context.Context, r *replica, req ctrl.Request) (ctrl.Result, error) {
		if req.Name != name {
			return ctrl.Result{}, nil
		}
		_, err := log.record(ctx, r, req)
		return ctrl.Result{RequeueAfter: 50 * time.Millisecond}, err
	})
	s.settle(s.run(a))
	log.await(t, "a saw 0", 1)

	// While the cache shows the object as it was before the drain, it must not be reconciled.
	lagging.Lock()
	catchUp := sync.OnceFunc(lagging.Unlock)
	defer catchUp()
	s.rekey(root, 5)
	s.AwaitLabel(root, s.partition, "5")
	before := log.count("a saw 0")
	log.await(t, "read", log.count("read")+3)
	testbed.Equal(t, "the reconciles of the version from before the drain", log.count("a saw 0"), before)

	catchUp()
	log.await(t, "a saw 0", before+1)
}
