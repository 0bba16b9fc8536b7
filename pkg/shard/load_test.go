package shard

import (
	"math"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/member/partitioncache"
)

func TestDemandCountsTheQueueButNotWhatAMovePutThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
		defer queue.ShutDown()
		w, d := &workers{count: 4}, &demand{}
		if err := w.Start(t.Context(), queue); err != nil {
			t.Fatal(err)
		}
		for i := range 120 {
			queue.Add(reconcile.Request{NamespacedName: client.ObjectKey{Name: strconv.Itoa(i)}})
		}
		d.read(time.Minute, 0)
		// One of the four workers is busy, for a second a pass. 120 more passes would keep two busy for a minute.
		for range 10 {
			d.workers.Store(w)
			end := d.begin()
			time.Sleep(time.Second)
			end()
		}
		for gained, want := range map[int]float64{0: 0.75, 60: 0.5, 200: 0.25} {
			if got := d.read(time.Minute, gained); math.Abs(got-want) > 1e-9 {
				t.Errorf("with %d gained objects the demand is %g, want %g", gained, got, want)
			}
		}
	})
}

func TestDemandKeepsTheQueueWhileAPassOutlastsTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, d := &workers{count: 1}, &demand{}
		w.queued.Store(4)
		d.read(time.Minute, 0)
		d.workers.Store(w)
		defer d.begin()()
		for minute := range 3 {
			time.Sleep(time.Minute)
			if got := d.read(time.Minute, 0); math.Abs(got-5) > 1e-9 {
				t.Errorf("in minute %d the demand is %g, want 5", minute, got)
			}
		}
	})
}

func TestThePassThatAMoveCausesIsNoLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, held := newGuardFixture(), v1alpha1.FirstPartitions(2)
		f.entries[0] = &partitioncache.Entry{Partition: 1}
		f.during = func() (reconcile.Result, error) {
			time.Sleep(10 * time.Second)
			return reconcile.Result{}, nil
		}
		f.Gained([]client.ObjectKey{objectName})
		f.meter.Read(held, time.Millisecond)
		for pass, want := range []int64{0, load.Worker} {
			f.outcome()
			if got := f.meter.Read(held, time.Millisecond).Partitions[1].Busy; got != want {
				t.Errorf("pass %d took %d µs a second, want %d", pass, got, want)
			}
		}
	})
}
