package progress

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/stamp"
)

func TestTheConditionSaysWhatHoldsObjectsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &Record{}
		res := &stamp.Resource{Mapping: stamp.Mapping{Kind: "Node"}}
		node := func(i int) stamp.ID {
			return stamp.ID{Resource: res, NamespacedName: types.NamespacedName{Name: fmt.Sprint("n", i)}}
		}
		want := func(after, text string) {
			t.Helper()
			if reason, message := r.Summarize().Condition(Pipeline{}); reason+": "+message != text {
				t.Errorf("after %s:\n got %s: %s\nwant %s", after, reason, message, text)
			}
		}
		r.EndSweep(time.Now(), true)

		r.SetFault("watching", errors.New("forbidden"))
		time.Sleep(2 * Patience)
		want("one failure of a watch", "UpToDate: No object is waiting for a stamp")
		r.SetFault("watching", errors.New("forbidden"))
		want("another, much later", "Failing: forbidden")
		r.SetFault("watching", nil)

		for i := range 10 {
			r.Set(node(i), Draining, membership.Place{Partition: i}.String())
		}
		want("drains have begun", "UpToDate: No object is waiting for a stamp")

		time.Sleep(Patience)
		r.Add(node(0))
		want("another look", "WaitingForDrain: 10 objects wait for their holder to let go: "+
			"Node n0 in partition 0; Node n1 in partition 1; Node n2 in partition 2; and 7 more")

		r.Set(node(9), Failing, "refused")
		want("a failure", "Failing: 1 object cannot be patched: Node n9: refused")

		for i := range 10 {
			r.Set(node(i), Queued, "")
		}
		want("the holders have let go", "InProgress: 10 objects are waiting")
	})
}
