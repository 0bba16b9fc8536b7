package turns

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
)

func firstLetter(request string) string { return request[:1] }

// take serves requests with one worker, and marks each that comes with a priority.
func take(q *Queue[string], count int) string {
	var served []string
	for range count {
		request, priority, _ := q.GetWithPriority()
		q.Done(request)
		synctest.Wait()
		if priority != usual {
			request += fmt.Sprint("@", priority)
		}
		served = append(served, request)
	}
	return strings.Join(served, " ")
}

func TestTheOrderOfService(t *testing.T) {
	add := func(q *Queue[string], opts priorityqueue.AddOpts, requests string) {
		q.AddWithOpts(opts, strings.Fields(requests)...)
		time.Sleep(opts.After)
		synctest.Wait()
	}
	var none priorityqueue.AddOpts
	for name, c := range map[string]struct {
		later     string
		laterOpts priorityqueue.AddOpts
		want      string
	}{
		"one tenant":        {"", none, "a2 a3 a4 a5 a6"},
		"a newcomer":        {"b1", none, "a2 a3 b1 a4 a5 a6"},
		"two busy tenants":  {"b1 b2 b3", none, "a2 a3 b1 a4 b2 a5 b3 a6"},
		"timers":            {"b1 b2 b3", priorityqueue.AddOpts{After: time.Second}, "a2 a3 b1 a4 b2 a5 b3 a6"},
		"a second event":    {"a5 a6", none, "a2 a3 a4 a5 a6"},
		"an urgent request": {"a5", priorityqueue.AddOpts{Priority: new(7)}, "a5@7 a2 a3 a4 a6"},
		"a first pass":      {"b1", priorityqueue.AddOpts{Priority: new(-100)}, "a2 a3 a4 a5 a6 b1@-100"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := Wrap(priorityqueue.New[string](""), firstLetter)
				defer q.ShutDown()
				add(q, none, "a1 a2 a3 a4 a5 a6")
				if got := take(q, 1); got != "a1" {
					t.Fatalf("the first is %s", got)
				}
				add(q, c.laterOpts, c.later)
				if got := take(q, len(strings.Fields(c.want))); got != c.want {
					t.Errorf("the order is %s, want %s", got, c.want)
				}
				if q.Len()+len(q.lineOf)+len(q.byTenant) > 0 {
					t.Errorf("%d requests are left, and the lines %v", q.Len(), q.byTenant)
				}
			})
		})
	}
}

// The clock is simulated, so the times are exact.
func TestAHeavyTenantDelaysNobodyAndLosesNothing(t *testing.T) {
	const reconcile, heavy = 100 * time.Millisecond, 1000
	for _, workers := range []int{1, 8} {
		synctest.Test(t, func(t *testing.T) {
			q, began := Wrap(priorityqueue.New[string](""), firstLetter), time.Now()
			var servedAt sync.Map
			var running sync.WaitGroup
			for range workers {
				running.Go(func() {
					for request, shutdown := q.Get(); !shutdown; request, shutdown = q.Get() {
						if _, again := servedAt.LoadOrStore(request, time.Since(began)); again {
							t.Errorf("%s was served twice", request)
						}
						time.Sleep(reconcile)
						q.Done(request)
					}
				})
			}
			for i := range heavy {
				q.Add(fmt.Sprint("a", i))
			}
			const arrival = 2050 * time.Millisecond
			time.Sleep(arrival)
			q.Add("b")
			time.Sleep(heavy*reconcile/time.Duration(workers) + reconcile - arrival + time.Millisecond)
			count := 0
			for range servedAt.Range {
				count++
			}
			if at, _ := servedAt.Load("b"); count != heavy+1 || at.(time.Duration)-arrival > 3*reconcile {
				t.Errorf("%d workers served %d requests without a pause, and b at %s", workers, count, at)
			}
			time.Sleep(time.Second)
			q.ShutDown()
			running.Wait()
		})
	}
}
