package incidents

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestATableThatIsPutBackGivesNoSecondWorker(t *testing.T) {
	s := newSite(t, "--lease-duration=8s")
	// Each object is in a reconcile nearly all the time, which goes on for up to 4 s after a table takes it away.
	const busy = "--busy=8s"
	server := s.startServer("server", direct)
	a := s.startMember("a", direct, busy)
	s.createRing(libraryRing, 1, history.LabelBusy)
	alone := s.ring(libraryRing)
	b := s.startMember("b", direct, busy)
	s.await("The second member had its share", time.Now(), func() error { return s.healthy(libraryRing, 2) })
	s.awaitWork(time.Now())

	s.putBack(alone)
	s.checkNoRestart(server)
	if !testing.Short() {
		// A new leader has only the members' answers to tell it that there was a later table.
		server.kill()
		s.putBack(alone)
	}
	s.checkNoRestart(a, b)
	if s.checkHistory().Handovers == 0 {
		t.Error("no object changed hands")
	}
}

// putBack writes an earlier table into the Ring's status, and waits for a new one and for work under it.
func (s *site) putBack(earlier *v1alpha1.Ring) {
	latest, began := s.ring(libraryRing).Status.Epoch, time.Now()
	patch, err := json.Marshal(map[string]any{"status": earlier.Status})
	testbed.Must(s.t, err)
	patched := earlier.DeepCopy()
	testbed.Must(s.t, s.Client.Status().Patch(s.t.Context(), patched, client.RawPatch(types.MergePatchType, patch)))
	if patched.Status.Epoch >= latest {
		s.t.Fatalf("the epoch went from %d to %d, which is not back", latest, patched.Status.Epoch)
	}
	s.await("A new table was in force", began, func() error {
		if epoch := s.ring(libraryRing).Status.Epoch; epoch <= latest {
			return fmt.Errorf("epoch %d is not past %d", epoch, latest)
		}
		return s.healthy(libraryRing, 2)
	})
	s.awaitWork(began)
}
