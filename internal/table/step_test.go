package table_test

import (
	"testing"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
)

// The simulation in package balance tests these rules under faults.
func TestAPartitionIsGrantedOnlyOnceItsHolderHasLetGo(t *testing.T) {
	one, start := v1alpha1.FirstPartitions(1), time.Unix(100, 0)
	for name, c := range map[string]struct {
		answer  v1alpha1.Answer
		ended   bool
		elapsed time.Duration
		granted bool
	}{
		"no answer":                    {},
		"an answer":                    {answer: v1alpha1.Answer{RingUID: "ring", Epoch: 2}, granted: true},
		"an answer that still has it":  {answer: v1alpha1.Answer{RingUID: "ring", Epoch: 2, Held: one}},
		"an answer to an older table":  {answer: v1alpha1.Answer{RingUID: "ring", Epoch: 1}},
		"an answer to a later table":   {answer: v1alpha1.Answer{RingUID: "ring", Epoch: 3}},
		"an answer to another Ring":    {answer: v1alpha1.Answer{RingUID: "other", Epoch: 2}},
		"a Lease that has only lapsed": {elapsed: time.Hour},
		"a Lease that has ended":       {ended: true, granted: true},
	} {
		t.Run(name, func(t *testing.T) {
			step := table.Begin(table.State{
				Now: start.Add(c.elapsed), RingUID: "ring", Partitions: 2,
				Table: table.Table{Epoch: 2, Rows: []table.Row{{Name: "a", LeaseUID: "a", Releasing: one, ReleasingEpoch: 2}}},
				Leases: []table.Lease{
					{Name: "a", UID: "a", Duration: time.Minute, UnchangedSince: start, Ended: c.ended, Answer: c.answer},
					{Name: "b", UID: "b", Duration: time.Minute, UnchangedSince: start.Add(c.elapsed)},
				},
			})
			next := step.Towards(map[string]v1alpha1.PartitionSet{"b": one})
			if got := next.RowOf("b").Partitions.Has(0); got != c.granted {
				t.Errorf("granted is %t in %+v", got, next)
			}
		})
	}
}
