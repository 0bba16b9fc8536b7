//go:build bench

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	// loopRoots are the most that a loop of patches needs to show its speed.
	loopRoots = 5000
	// The other clients of a busy API server send this share of what a loop of patches can.
	busyShare     = 0.7
	busyObjects   = 200
	busyPeriod    = 15 * time.Second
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
		check(s.Stop())
		without = append(without, b.othersP99(busyShare*loop))
		s = b.startServer()
		b.applyRing(leaseMembers)
		with = append(with, b.othersP99(busyShare*loop))
		writes += s.count(b, "signet_backfill_writes_total", "")
	}
	slices.Sort(with)
	slices.Sort(without)
	ours, baseline := with[busyRounds/2], without[busyRounds/2]
	b.add(row{
		fmt.Sprintf("Other clients' p99 at %.0f patches a second, beside a backfill", busyShare*loop), milliseconds(ours),
		milliseconds(baseline) + ", with no server", times(ours.Seconds() / baseline.Seconds()), "under 1.2",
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

// othersP99 sends patches at random times, whether or not earlier ones have been answered.
func (b *bench) othersP99(perSecond float64) time.Duration {
	ctx, cancel := context.WithTimeout(b.ctx, busyWarmUp+busyPeriod)
	defer cancel()
	var mu sync.Mutex
	var times []time.Duration
	var running sync.WaitGroup
	began := time.Now()
	for i, due := 0, began; sleep.For(ctx, time.Until(due)); i++ {
		running.Go(func() {
			took := testbed.Timed(func() {
				// One that fails is counted by how long it took.
				_ = b.Client.Patch(b.ctx, &corev1.ConfigMap{ObjectMeta: otherObject(i)}, newLabel())
			})
			mu.Lock()
			defer mu.Unlock()
			if time.Since(began) > busyWarmUp {
				times = append(times, took)
			}
		})
		due = due.Add(time.Duration(rand.ExpFloat64() / perSecond * float64(time.Second)))
	}
	running.Wait()
	slices.Sort(times)
	return times[len(times)*99/100]
}
