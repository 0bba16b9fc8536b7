//go:build bench

package main

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// inTurn sends one request at a time, for a ConfigMap in each namespace in turn. It returns the
// times of each side in order.
func inTurn(namespaces [2]string, requests, bytes int, request func(client.Object) error) (took [2][]time.Duration) {
	for i := range 2 * requests {
		obj, side := configMap(objectMeta(i/2), bytes), (i+i/2)%2
		obj.Namespace = namespaces[side]
		took[side] = append(took[side], testbed.Timed(func() { check(request(obj)) }))
	}
	slices.Sort(took[0])
	slices.Sort(took[1])
	return took
}

func (b *bench) createLatency(name string, requests, bytes int, percentiles []int, opts ...client.CreateOption) {
	took := inTurn([2]string{"ring", "constant"}, requests, bytes, func(obj client.Object) error {
		if err := b.Client.Create(b.ctx, obj, opts...); err != nil || len(obj.GetLabels()) != 3 {
			return fmt.Errorf("a create in namespace %s was not patched: %w", obj.GetNamespace(), err)
		}
		return nil
	})
	for _, percentile := range percentiles {
		ours, theirs := took[0][requests*percentile/100], took[1][requests*percentile/100]
		b.add(row{fmt.Sprint(name, ", p", percentile), microseconds(ours), microseconds(theirs) + ", a constant patch",
			times(float64(ours) / float64(theirs)), "at most 1.1", float64(ours) <= 1.1*float64(theirs)})
	}
}

func (b *bench) latency(s server) {
	const creates, updates = 10_000, 3000
	b.createLatency("Dry-run create of 1 MB", 50, 1_000_000, []int{50}, client.DryRunAll)
	b.createLatency("Create latency", creates, 1024, []int{50, 99})

	inParallel(updates, func(i int) error {
		obj := configMap(objectMeta(i), 1024)
		obj.Namespace = "plain"
		return b.Client.Create(b.ctx, obj)
	})
	patch := client.RawPatch(types.MergePatchType, []byte(`{"data":{"edited":"yes"}}`))
	took := inTurn([2]string{"ring", "plain"}, updates, 0, func(obj client.Object) error {
		return b.Client.Patch(b.ctx, obj, patch)
	})
	ours := took[0][updates/2]
	theirs := took[1][updates/2]
	calls := s.count(b, "signet_admission_requests_total", `operation="UPDATE"`)
	b.add(row{
		name: "Update that leaves the stamps alone, p50", measured: microseconds(ours),
		baseline: microseconds(theirs) + ", outside any Ring", ratio: times(float64(ours) / float64(theirs)),
	})
	b.none("Calls of the webhook for those updates", calls)
}
