package lifecycle_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/examples/ledger/api"
	"github.com/signet-k8s/signet/pkg/lifecycle"
	"github.com/signet-k8s/signet/test/testbed"
)

var errDown = errors.New("the backend is down")

func failWith[T client.Object](err *error) *script[T] {
	return &script[T]{
		reconcile: func(T) (lifecycle.Result, error) { return lifecycle.Result{}, *err },
		delete:    func(T) (lifecycle.DeleteResult, error) { return lifecycle.DeleteResult{Release: true}, *err },
	}
}

// warnings returns "Reason: note" for each Warning Event of an object.
func warnings(t *testing.T, s *testbed.Scope, obj client.Object) (lines []string) {
	var events eventsv1.EventList
	testbed.Must(t, s.Client.List(t.Context(), &events, client.InNamespace(s.Name), client.MatchingFields{
		"regarding.uid": string(obj.GetUID()), "type": "Warning",
	}))
	for _, e := range events.Items {
		lines = append(lines, e.Reason+": "+e.Note)
	}
	return lines
}

func awaitConditions(s *testbed.Scope, e *api.Entry, want ...string) {
	s.Await(e, func() error {
		var got []string
		for _, c := range e.Status.Conditions {
			got = append(got, fmt.Sprintf("%s=%s %s: %s", c.Type, c.Status, c.Reason, c.Message))
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			return fmt.Errorf("the conditions are %q, want %q", got, want)
		}
		return nil
	})
}

func TestAnErrorShowsUntilTheNextSuccess(t *testing.T) {
	t.Parallel()
	s, w := cluster.NewScope(t), &wire{}
	e := entry(s.Meta("a"))
	e.Finalizers = []string{"example.com/other"}
	s.Create(e)
	_, err := (&wire{}).patcher(t).SetCondition(t.Context(), e, condition("Other", "kept"))
	testbed.Must(t, err)
	const other = "Other=True Tested: kept"
	failure := errDown
	pass := byHand(t, s, w, &api.Entry{}, failWith[*api.Entry](&failure), options{Finalizer: finalizer})
	passAndExpect := func(conditions ...string) {
		t.Helper()
		if _, err := pass(e); !errors.Is(err, failure) {
			t.Fatalf("the pass returned %v, want %v", err, failure)
		}
		awaitConditions(s, e, conditions...)
	}

	for range 3 {
		passAndExpect(other, "ReconcileError=True ReconcileFailed: the backend is down")
	}
	testbed.Equal(t, "status patches", len(w.statusPatches()), 1)
	testbed.Equal(t, "Events", fmt.Sprint(warnings(t, s, e)), "[ReconcileFailed: the backend is down]")

	t.Log("A long text is cut at a whole character.")
	failure = errors.New("x" + strings.Repeat("é", 40_000))
	passAndExpect(other, "ReconcileError=True ReconcileFailed: x"+strings.Repeat("é", 511))
	testbed.Equal(t, "Events", len(warnings(t, s, e)), 2)

	t.Log("Another process removes the condition.")
	failure = nil
	pass = byHand(t, s, w, &api.Entry{}, failWith[*api.Entry](&failure), options{Finalizer: finalizer})
	passAndExpect(other)

	testbed.Must(t, s.Client.Delete(t.Context(), e))
	failure = errDown
	passAndExpect(other, "ReconcileError=True DeleteFailed: the backend is down")
	failure = nil
	passAndExpect(other)
	awaitFinalizers(s, e, "example.com/other")
}

func TestAnActuatorsOwnReportIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	e := entry(s.Meta("a"))
	s.Create(e)
	pass := byHand(t, s, &wire{}, &api.Entry{}, &entries{reconcile: func(e *api.Entry) (lifecycle.Result, error) {
		meta.SetStatusCondition(&e.Status.Conditions, metav1.Condition{
			Type: "Ready", Status: metav1.ConditionFalse, Reason: "Down", Message: "In its own words",
		})
		return lifecycle.Result{}, fmt.Errorf("at version %s: %w", e.ResourceVersion, errDown)
	}}, options{})
	for range 2 {
		_, err := pass(e)
		testbed.Equal(t, "the actuator's error is returned", errors.Is(err, errDown), true)
		awaitConditions(s, e, "Ready=False Down: In its own words")
	}
}

func TestKindsWithoutTheConditionGetAnEvent(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	blank := metav1.ObjectMeta{}
	for _, c := range []struct {
		example, obj client.Object
		disabled     bool
	}{
		{example: &corev1.ConfigMap{}, obj: &corev1.ConfigMap{ObjectMeta: s.Meta("a")}},
		{example: &corev1.Pod{}, obj: pod(s.Meta("a"))},
		{example: custom("Gadget", blank), obj: custom("Gadget", s.Meta("a"))},
		{example: custom("Refuser", blank), obj: custom("Refuser", s.Meta("a"))},
		{
			example: &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "test.example.com/v1", Kind: "Widget"}},
			obj:     custom("Widget", s.Meta("a")),
		},
		{example: &api.Entry{}, obj: entry(s.Meta("a")), disabled: true},
	} {
		s.Create(c.obj)
		version, failure := c.obj.GetResourceVersion(), reconcile.TerminalError(errDown)
		_, err := byHand(t, s, &wire{}, c.example, failWith[client.Object](&failure), lifecycle.Options[client.Object]{
			DisableErrorReports: c.disabled,
		})(c.obj)
		testbed.Equal(t, "the error", fmt.Sprint(err), failure.Error())
		want := "[ReconcileFailed: " + failure.Error() + "]"
		if c.disabled {
			want = "[]"
		}
		testbed.Equal(t, fmt.Sprintf("the Events of %T", c.obj), fmt.Sprint(warnings(t, s, c.obj)), want)
		testbed.Must(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(c.obj), c.obj))
		testbed.Equal(t, fmt.Sprintf("the version of %T", c.obj), c.obj.GetResourceVersion(), version)
	}
}

func TestAnErrorShowsWithoutTheRightToCreateEvents(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	e := entry(s.Meta("a"))
	s.Create(e)
	s.MustKubectl("", "create", "role", "operator", "-n", s.Name, "--verb=get,patch", "--resource=entries,entries/status")
	s.MustKubectl("", "create", "rolebinding", "operator", "-n", s.Name, "--role=operator", "--user="+s.Name)
	config, err := s.User(s.Name)
	testbed.Must(t, err)
	operator, err := client.New(config, client.Options{Scheme: s.Client.Scheme()})
	testbed.Must(t, err)
	testbed.Eventually(t, func() error { return operator.Get(t.Context(), client.ObjectKeyFromObject(e), e) })

	r, err := lifecycle.New(withClient{newManager(t, s, &wire{}), operator}, &api.Entry{}, failWith[*api.Entry](&errDown),
		options{ErrorCondition: "Broken"})
	testbed.Must(t, err)
	_, err = r.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e)})
	testbed.Equal(t, "the error", fmt.Sprint(err), errDown.Error())
	awaitConditions(s, e, "Broken=True ReconcileFailed: the backend is down")
	testbed.Equal(t, "Events", len(warnings(t, s, e)), 0)
}

// The controller is not from Builder, so each of its writes brings a pass.
func TestAChangingErrorCausesNoLoop(t *testing.T) {
	t.Parallel()
	s, w := cluster.NewScope(t), &wire{}
	var requests atomic.Int64
	a := &entries{reconcile: func(*api.Entry) (lifecycle.Result, error) {
		return lifecycle.Result{}, fmt.Errorf("request %d failed", requests.Add(1))
	}}
	mgr := newManager(t, s, w)
	r, err := lifecycle.New(mgr, &api.Entry{}, a, options{})
	testbed.Must(t, err)
	testbed.Must(t, ctrl.NewControllerManagedBy(mgr).For(&api.Entry{}).Complete(r))
	start(t, mgr)
	e := entry(s.Meta("a"))
	s.Create(e)

	a.await(t, "Reconcile a", 8)
	testbed.Equal(t, "status patches", len(w.statusPatches()), 3)
	testbed.Equal(t, "Events", len(warnings(t, s, e)), 3)
}
