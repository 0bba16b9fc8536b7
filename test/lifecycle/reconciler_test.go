package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/examples/ledger/api"
	"github.com/signet-k8s/signet/pkg/lifecycle"
	"github.com/signet-k8s/signet/test/testbed"
)

type (
	entries = script[*api.Entry]
	options = lifecycle.Options[*api.Entry]
)

// byHand returns a function that makes one pass, with no controller and no cache.
func byHand[T client.Object](
	t *testing.T, s *testbed.Scope, w *wire, example T, a lifecycle.Actuator[T], opts lifecycle.Options[T],
) func(T) (reconcile.Result, error) {
	r, err := lifecycle.New(uncached(t, s, w), example, a, opts)
	testbed.Must(t, err)
	return func(obj T) (reconcile.Result, error) {
		return r.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(obj)})
	}
}

func isTerminal(err error) bool { return errors.Is(err, reconcile.TerminalError(nil)) }

func TestFinalizerSpansTheSideEffects(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	var cleanedUp atomic.Bool
	a := &entries{
		reconcile: func(e *api.Entry) (lifecycle.Result, error) {
			stored := &api.Entry{}
			if err := s.Client.Get(t.Context(), client.ObjectKeyFromObject(e), stored); err == nil &&
				!slices.Contains(stored.Finalizers, finalizer) {
				t.Error("Reconcile was called before the finalizer was stored")
			}
			return lifecycle.Result{}, nil
		},
		delete: func(*api.Entry) (lifecycle.DeleteResult, error) {
			return lifecycle.DeleteResult{Release: cleanedUp.Load()}, nil
		},
	}
	drive(t, s, &wire{}, &api.Entry{}, a, options{Finalizer: finalizer, WaitPeriod: 20 * time.Millisecond})
	e := entry(s.Meta("a"))
	s.Create(e)
	a.await(t, "Reconcile a", 1)
	testbed.Must(t, s.Client.Delete(t.Context(), e))
	a.await(t, "Delete a", 4) // Nothing but the wait period calls it again.
	awaitFinalizers(s, e, finalizer)
	cleanedUp.Store(true)
	s.AwaitGone(e)
}

func TestPeriods(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		opts   options
		result lifecycle.Result
		want   time.Duration
	}{
		"finished":            {want: 0},
		"sync period":         {opts: options{SyncPeriod: time.Hour, WaitPeriod: time.Minute}, want: time.Hour},
		"default wait period": {result: lifecycle.Result{Waiting: true}, want: 10 * time.Second},
		"wait period": {
			opts: options{SyncPeriod: time.Hour, WaitPeriod: time.Minute}, result: lifecycle.Result{Waiting: true},
			want: time.Minute,
		},
		"its own time": {
			opts: options{SyncPeriod: time.Hour}, result: lifecycle.Result{Waiting: true, RequeueAfter: time.Second},
			want: time.Second,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := cluster.NewScope(t)
			e := entry(s.Meta("a"))
			s.Create(e)
			a := &entries{reconcile: func(*api.Entry) (lifecycle.Result, error) { return tc.result, nil }}
			got, err := byHand(t, s, &wire{}, &api.Entry{}, a, tc.opts)(e)
			if err != nil || got.RequeueAfter < tc.want || got.RequeueAfter > tc.want+tc.want/10 {
				t.Errorf("got %v, %v; want the next look after %s and at most a tenth more", got, err, tc.want)
			}
		})
	}
}

func TestStatusIsSavedWhenTheActuatorFails(t *testing.T) {
	t.Parallel()
	failure := errors.New("the backend is down")
	for name, tc := range map[string]struct {
		err             error
		reason          string // The schema refuses one with a space.
		deleted         bool
		saved, terminal bool
	}{
		"error":                        {err: failure, reason: "Down", saved: true},
		"error from Delete":            {err: failure, reason: "Down", deleted: true, saved: true},
		"terminal error":               {err: reconcile.TerminalError(failure), reason: "Down", saved: true, terminal: true},
		"error, status fails":          {err: failure, reason: "not valid"},
		"terminal error, status fails": {err: reconcile.TerminalError(failure), reason: "not valid"},
	} {
		t.Run(name, func(t *testing.T) {
			s := cluster.NewScope(t)
			e := entry(s.Meta("a"))
			e.Finalizers = []string{finalizer}
			s.Create(e)
			if tc.deleted {
				testbed.Must(t, s.Client.Delete(t.Context(), e))
			}
			fail := func(e *api.Entry) error {
				meta.SetStatusCondition(&e.Status.Conditions, metav1.Condition{
					Type: "Ready", Status: metav1.ConditionFalse, Reason: tc.reason,
				})
				return tc.err
			}
			_, err := byHand(t, s, &wire{}, &api.Entry{}, &entries{
				reconcile: func(e *api.Entry) (lifecycle.Result, error) { return lifecycle.Result{}, fail(e) },
				delete: func(e *api.Entry) (lifecycle.DeleteResult, error) {
					return lifecycle.DeleteResult{Release: true}, fail(e)
				},
			}, options{Finalizer: finalizer})(e)

			if !errors.Is(err, failure) || isTerminal(err) != tc.terminal ||
				strings.Contains(err.Error(), "saving status") == tc.saved {
				t.Errorf("got %v; want the actuator's error, terminal: %t, with an error of the status: %t", err,
					tc.terminal, !tc.saved)
			}
			awaitFinalizers(s, e, finalizer)
			if saved := len(e.Status.Conditions) == 1; saved != tc.saved {
				t.Errorf("the conditions are %v", e.Status.Conditions)
			}
		})
	}
}

func TestErrorsBackOffAndTerminalErrorsStop(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	a := &entries{reconcile: func(e *api.Entry) (lifecycle.Result, error) {
		if e.Name == "hopeless" {
			return lifecycle.Result{Waiting: true}, reconcile.TerminalError(errors.New("invalid"))
		}
		return lifecycle.Result{}, errors.New("try again")
	}}
	hopeless := entry(s.Meta("hopeless"))
	s.Create(hopeless, entry(s.Meta("failing")))
	drive(t, s, &wire{}, &api.Entry{}, a, options{WaitPeriod: time.Millisecond})

	calls := a.await(t, "Reconcile failing", 8)
	for i := 1; i < 8; i++ {
		if gap, least := calls[i].Sub(calls[i-1]), 5*time.Millisecond<<(i-1); gap < least {
			t.Errorf("retry %d came after %s, want at least %s", i, gap, least)
		}
	}
	a.expect(t, "Reconcile hopeless", 1)
	s.Patch(hopeless, `{"spec":{"amount":1}}`)
	a.await(t, "Reconcile hopeless", 2)
}

func TestStatusThatCannotBeSavedHoldsNothingUp(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	var result lifecycle.DeleteResult
	act := func(u *unstructured.Unstructured) (lifecycle.DeleteResult, error) {
		return result, unstructured.SetNestedField(u.Object, "Busy", "status", "phase")
	}
	pass := byHand(t, s, &wire{}, custom("Gadget", metav1.ObjectMeta{}), &script[*unstructured.Unstructured]{
		delete: act,
		reconcile: func(u *unstructured.Unstructured) (lifecycle.Result, error) {
			result, err := act(u)
			return result.Result, err
		},
	}, lifecycle.Options[*unstructured.Unstructured]{Finalizer: finalizer})
	gadget := custom("Gadget", s.Meta("a"))
	s.Create(gadget)

	if _, err := pass(gadget); !isTerminal(err) || !strings.Contains(err.Error(), "Gadget has no status subresource") {
		t.Errorf("got %v, want a terminal error that says why", err)
	}
	testbed.Must(t, s.Client.Delete(t.Context(), gadget))
	if next, err := pass(gadget); err != nil || next.RequeueAfter == 0 {
		t.Errorf("got %v, %v; want a waiting deletion to be looked at again", next, err)
	}
	result.Release = true
	if _, err := pass(gadget); !isTerminal(err) {
		t.Errorf("got %v, want a terminal error", err)
	}
	s.AwaitGone(gadget)
}

func TestOnlyOurFinalizerChanges(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	e := entry(s.Meta("a"))
	e.Finalizers = []string{"example.com/leaves-first", "example.com/leaves-later"}
	s.Create(e)
	var meanwhile string
	w := &wire{before: func(patch) {
		if meanwhile != "" {
			s.Patch(e, `{"metadata":{"finalizers":`+meanwhile+`}}`)
			meanwhile = ""
		}
	}}
	a := &entries{}
	pass := byHand(t, s, w, &api.Entry{}, a, options{Finalizer: finalizer})

	meanwhile = `["example.com/leaves-later", "example.com/comes"]`
	if next, err := pass(e); err != nil || next.RequeueAfter == 0 {
		t.Fatalf("got %v, %v; want another try", next, err)
	}
	a.expect(t, "Reconcile a", 0)
	_, err := pass(e)
	testbed.Must(t, err)
	awaitFinalizers(s, e, "example.com/leaves-later", "example.com/comes", finalizer)

	testbed.Must(t, s.Client.Delete(t.Context(), e))
	meanwhile = `["example.com/comes", "` + finalizer + `"]`
	_, err = pass(e)
	testbed.Must(t, err)
	awaitFinalizers(s, e, "example.com/comes")
	_, err = pass(e)
	testbed.Must(t, err)
	a.expect(t, "Delete a", 1)
}

func TestReleaseLeavesANamesakeAlone(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	e, namesake := entry(s.Meta("a")), entry(s.Meta("a"))
	e.Finalizers, namesake.Finalizers = []string{finalizer}, []string{finalizer}
	s.Create(e)
	testbed.Must(t, s.Client.Delete(t.Context(), e))
	_, err := byHand(t, s, &wire{}, &api.Entry{}, &entries{delete: func(*api.Entry) (lifecycle.DeleteResult, error) {
		s.Patch(e, `{"metadata":{"finalizers":null}}`)
		s.Create(namesake)
		return lifecycle.DeleteResult{Release: true}, nil
	}}, options{Finalizer: finalizer})(e)
	testbed.Must(t, err)
	awaitFinalizers(s, namesake, finalizer)
}

func TestDeletedBeforeAnyControllerSawIt(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	s.StartRing(`
resources: [{group: ledger.example.com, resource: entries, finalizer: {name: ` + finalizer + `}}]
members: {type: Leases, namespace: $SCOPE}`)
	awaitAdmission(t, entry(s.Meta("probe")))
	e := entry(s.Meta("a"))
	s.Create(e)
	testbed.Must(t, s.Client.Delete(t.Context(), e))

	a := &entries{}
	drive(t, s, &wire{}, &api.Entry{}, a, options{Finalizer: finalizer, NeverAddFinalizer: true})
	s.AwaitGone(e)
	a.expect(t, "Delete a", 1)
	a.expect(t, "Reconcile a", 0)
}

func TestPause(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	owner := &corev1.ConfigMap{ObjectMeta: s.Meta("owner", "signet.dev/paused", "")}
	s.Create(owner)
	own := entry(s.Meta("own", "signet.dev/paused", "true"))
	heir := entry(ownedBy(s.Meta("heir"), "v1", "ConfigMap", owner))
	s.Create(own, heir, entry(s.Meta("running", "signet.dev/paused", "false")))
	a := &observer{}
	// Only a watch can end a pause in time.
	drive(t, s, &wire{}, &api.Entry{}, a, options{
		Finalizer: finalizer, Owners: []client.Object{&corev1.ConfigMap{}}, WaitPeriod: time.Hour,
	})

	a.await(t, "Reconcile running", 1)
	for e, holder := range map[*api.Entry]client.Object{own: entry(s.Meta("own")), heir: owner} {
		a.await(t, "Paused "+e.Name, 1)
		a.expect(t, "Reconcile "+e.Name, 0)
		awaitFinalizers(s, e)
		s.Patch(holder, resume)
		a.await(t, "Reconcile "+e.Name, 1)

		s.Patch(holder, pause)
		testbed.Must(t, s.Client.Delete(t.Context(), e))
		a.await(t, "Paused while deleted "+e.Name, 1)
		a.expect(t, "Delete "+e.Name, 0)
		s.Patch(holder, resume)
		s.AwaitGone(e)
		a.expect(t, "Delete "+e.Name, 1)
	}
}

type observer struct{ entries }

func (o *observer) Paused(_ context.Context, e *api.Entry) (lifecycle.DeleteResult, error) {
	if e.DeletionTimestamp != nil {
		o.record("Paused while deleted", e)
	} else {
		o.record("Paused", e)
	}
	return lifecycle.DeleteResult{}, nil
}

func TestWorkersAndSerializing(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	var mu sync.Mutex
	running, proceed := map[string]int{}, make(chan struct{})
	a := &entries{reconcile: func(e *api.Entry) (lifecycle.Result, error) {
		key := e.Labels["key"]
		mu.Lock()
		running[key]++
		if key != "" && running[key] > 1 {
			t.Errorf("two objects of key %s are worked on at once", key)
		}
		mu.Unlock()
		select {
		case <-proceed:
		case <-t.Context().Done():
		}
		mu.Lock()
		defer mu.Unlock()
		running[key]--
		return lifecycle.Result{}, nil
	}}
	keys := []string{"a", "a", "a", "a", "a", "a", "b", "b", "", ""}
	for i, key := range keys {
		s.Create(entry(s.Meta(fmt.Sprint("e", i), "key", key)))
	}
	drive(t, s, &wire{}, &api.Entry{}, a, options{
		Workers: 5, SerializeBy: func(e *api.Entry) string { return e.Labels["key"] },
	})

	// Objects that wait for a key take no worker from the others.
	testbed.Eventually(t, func() error {
		mu.Lock()
		defer mu.Unlock()
		if running["a"] != 1 || running["b"] != 1 || running[""] != 2 {
			return fmt.Errorf("running by key: %v", running)
		}
		return nil
	})
	close(proceed)
	for i := range keys {
		a.await(t, fmt.Sprint("Reconcile e", i), 1)
	}
}

func TestBadOptions(t *testing.T) {
	t.Parallel()
	mgr := newManager(t, cluster.NewScope(t), &wire{})
	for want, opts := range map[string]options{
		`finalizer "a b"`:   {Finalizer: "a b"},
		`condition "a b"`:   {ErrorCondition: "a b"},
		"garbage collector": {Finalizer: "orphan"},
		"negative":          {SyncPeriod: -1},
		"owner":             {Owners: []client.Object{&unstructured.Unstructured{}}},
	} {
		if _, err := lifecycle.New(mgr, &api.Entry{}, &entries{}, opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}
