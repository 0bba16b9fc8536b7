package coordinator

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
)

func TestAGrantIsAwaitedOnceAndNotAgainByANewLeader(t *testing.T) {
	run(t, leaseMembers, func(f *fixture) {
		f.start()
		answer := func(held int) {
			f.update("a", func(lease *coordinationv1.Lease) {
				lease.Annotations = v1alpha1.Answer{RingUID: "ring", Epoch: 1, Held: v1alpha1.FirstPartitions(held)}.Annotations()
			})
			f.sync()
			f.pass()
		}
		answer(0)
		time.Sleep(table.Patience - time.Second)
		if wait := f.pass().RequeueAfter; wait != time.Second {
			f.t.Errorf("a second before the answer is overdue, the next pass is in %s", wait)
		}
		f.want("a=0-3/", v1alpha1.ReasonAllAssigned)
		time.Sleep(time.Second)
		f.pass()
		f.want("a=0-3/", v1alpha1.ReasonNotServed)

		f.services.Delete("r")
		f.pass()
		f.want("a=0-3/", v1alpha1.ReasonNotServed)
		answer(4)
		f.want("a=0-3/", v1alpha1.ReasonAllAssigned)
	})
}
