//go:build bench

package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	// loopRoots are the most that a loop of patches needs to show its speed.
	loopRoots     = 5000
	busyObjects   = 200
	busyPeriod    = 10 * time.Second
	busyRounds    = 3
	busyWarmUp    = 5 * time.Second
	busyNamespace = "others"
)

// newLabel changes any object that it is applied to.
func newLabel() client.Patch {
	return client.RawPatch(types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"labels":{"example.com/baseline":"%d"}}}`, rand.Int32()))
}

// patchLoop returns how many objects a second a loop can patch. It sends what the backfill would, without having to
// find out what that is.
func (b *bench) patchLoop(roots int) float64 {
	sample := min(roots, loopRoots)
	patch := newLabel()
	return 2 * float64(sample) / testbed.Timed(func() {
		inParallel(2*sample, func(i int) error {
			obj := &metav1.PartialObjectMetadata{ObjectMeta: objectMeta(i / 2)}
			obj.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind([]string{"Secret", "ConfigMap"}[i%2]))
			return b.Client.Patch(b.ctx, obj, patch)
		})
	}).Seconds()
}

// newRing times the first backfill. loop is what patchLoop returned.
func (b *bench) newRing(objects int, loop float64) {
	before := b.objectWrites()
	b.applyRing(leaseMembers)
	took := testbed.Timed(func() { b.awaitCondition(v1alpha1.ConditionBackfilled) })
	b.compareWithLoop(fmt.Sprintf("A new Ring over %d objects", objects), took, objects, loop)
	each := (b.objectWrites() - before) / float64(objects)
	b.add(row{name: "Writes of each object", measured: fmt.Sprintf("%.3f", each), target: "1", met: each == 1})
}

func (b *bench) deleteRing(objects int, loop float64) {
	b.compareWithLoop("Deleting the Ring", testbed.Timed(b.removeRing), objects, loop)
}

func (b *bench) compareWithLoop(name string, took time.Duration, objects int, loop float64) {
	b.compare(name, took, time.Duration(float64(objects)/loop*float64(time.Second)), "a loop of patches", 2)
}

// defaultBackfill times a server with no flags, on an idle API server and on a busy one.
func (b *bench) defaultBackfill(roots int) {
	b.createFamilies(roots)
	loop := b.patchLoop(roots)
	s := b.startServer()
	b.newRing(2*roots, loop)
	b.deleteRing(2*roots, loop)

	b.createNamespace(busyNamespace, "none")
	inParallel(busyObjects, func(i int) error { return b.Client.Create(b.ctx, configMap(otherObject(i), 1024)) })
	var with, without []time.Duration
	var writes float64
	for range busyRounds {
		// The baseline has the Ring too, since its webhook and watches cost something whether or not a backfill runs.
		check(s.Stop())
		s = b.startServer("--backfill-rate=0.01")
		b.applyRing(leaseMembers)
		without = append(without, b.othersP99())
		check(s.Stop())
		s = b.startServer()
		with = append(with, b.othersP99())
		writes += s.count(b, "signet_backfill_writes_total", "")
	}
	slices.Sort(with)
	slices.Sort(without)
	ours, baseline := with[busyRounds/2], without[busyRounds/2]
	b.add(row{
		"Other clients' p99 on a busy API server, beside a backfill", milliseconds(ours),
		milliseconds(baseline) + ", the backfill standing still", times(ours.Seconds() / baseline.Seconds()), "under 1.2",
		ours.Seconds() < 1.2*baseline.Seconds(),
	})
	b.add(row{
		name:     "The backfill's writes a second meanwhile",
		measured: fmt.Sprintf("%.0f", writes/busyRounds/(busyWarmUp+busyPeriod).Seconds()),
	})
}

func otherObject(i int) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: busyNamespace, Name: fmt.Sprint("other-", i%busyObjects)}
}

// othersP99 runs a loop of patches, which keeps the API server fully busy.
func (b *bench) othersP99() time.Duration {
	began := time.Now()
	byWriter := make([][]time.Duration, testbed.Writers)
	inParallel(testbed.Writers, func(writer int) error {
		for i := writer; time.Since(began) < busyWarmUp+busyPeriod; i += testbed.Writers {
			sent := time.Now()
			if err := b.Client.Patch(b.ctx, &corev1.ConfigMap{ObjectMeta: otherObject(i)}, newLabel()); err != nil {
				return err
			}
			if sent.Sub(began) > busyWarmUp {
				byWriter[writer] = append(byWriter[writer], time.Since(sent))
			}
		}
		return nil
	})
	all := slices.Concat(byWriter...)
	slices.Sort(all)
	return all[len(all)*99/100]
}
