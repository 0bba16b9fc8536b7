package lifecycle_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/examples/ledger/api"
	"github.com/signet-k8s/signet/pkg/lifecycle"
	"github.com/signet-k8s/signet/test/testbed"
)

func reportAmount(e *api.Entry) (lifecycle.Result, error) {
	meta.SetStatusCondition(&e.Status.Conditions, condition("Ready", fmt.Sprint(e.Spec.Amount)))
	return lifecycle.Result{}, nil
}

func TestACreateOrAnEditTakesOnePass(t *testing.T) {
	t.Parallel()
	s, a := cluster.NewScope(t), &entries{reconcile: reportAmount}
	drive(t, s, &wire{}, &api.Entry{}, a, options{Finalizer: finalizer})
	// There is one watch and one worker, so a pass for an earlier write would come before that for a new object.
	expectPasses := func(n int) {
		t.Helper()
		s.Create(entry(s.Meta(fmt.Sprint("after-", n))))
		a.await(t, fmt.Sprint("Reconcile after-", n), 1)
		a.expect(t, "Reconcile a", n)
	}
	e := entry(s.Meta("a"))
	s.Create(e)
	awaitConditions(s, e, "Ready=True Tested: 0")
	awaitFinalizers(s, e, finalizer)
	expectPasses(1)

	s.Patch(e, `{"spec":{"amount":1}}`)
	awaitConditions(s, e, "Ready=True Tested: 1")
	expectPasses(2)

	t.Log("The same kinds of write do bring a pass when they are somebody else's.")
	_, err := (&wire{}).patcher(t).SetCondition(t.Context(), e, condition("Ready", "wrong"))
	testbed.Must(t, err)
	awaitConditions(s, e, "Ready=True Tested: 1")
	s.Patch(e, `{"metadata":{"finalizers":null}}`)
	awaitFinalizers(s, e, finalizer)
}

func TestAnEditDuringAStatusWriteIsNotLost(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	a := &entries{reconcile: func(e *api.Entry) (lifecycle.Result, error) {
		if e.Name != "a" {
			return lifecycle.Result{}, nil
		}
		return reportAmount(e)
	}}
	// The write is held until the edit's event has been handled, and then fails for good, so that nothing else brings a
	// pass.
	var once sync.Once
	held, proceed := make(chan struct{}), make(chan struct{})
	mgr := newManager(t, s, &wire{})
	r, err := lifecycle.New(withClient{mgr, failingStatus{mgr.GetClient(), func() (err error) {
		once.Do(func() {
			close(held)
			select {
			case <-proceed:
			case <-t.Context().Done():
			}
			err = lifecycle.ErrStatusUnsupported
		})
		return err
	}}}, &api.Entry{}, a, options{Workers: 2})
	testbed.Must(t, err)
	testbed.Must(t, r.Builder().Complete(r))
	start(t, mgr)

	e := entry(s.Meta("a"))
	s.Create(e)
	<-held
	s.Patch(e, `{"spec":{"amount":1}}`)
	s.Create(entry(s.Meta("later")))
	a.await(t, "Reconcile later", 1)
	close(proceed)
	awaitConditions(s, e, "Ready=True Tested: 1")
}

// failingStatus is a client that asks fail before each patch of a status.
type failingStatus struct {
	client.Client
	fail func() error
}

func (c failingStatus) Status() client.SubResourceWriter {
	return failingWriter{c.Client.Status(), c.fail}
}

type failingWriter struct {
	client.SubResourceWriter
	fail func() error
}

func (w failingWriter) Patch(
	ctx context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption,
) error {
	if err := w.fail(); err != nil {
		return err
	}
	return w.SubResourceWriter.Patch(ctx, obj, patch, opts...)
}

func TestAStoredFieldBringsAnotherPass(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	a := &script[*unstructured.Unstructured]{reconcile: func(u *unstructured.Unstructured) (lifecycle.Result, error) {
		step, _, _ := unstructured.NestedInt64(u.Object, "status", "step")
		return lifecycle.Result{}, unstructured.SetNestedField(u.Object, min(step+1, 3), "status", "step")
	}}
	drive(t, s, &wire{}, custom("Widget", metav1.ObjectMeta{}), a,
		lifecycle.Options[*unstructured.Unstructured]{Finalizer: finalizer})
	s.Create(custom("Widget", s.Meta("a")))
	a.await(t, "Reconcile a", 4)
}

func TestAConditionThatIsUnknownBringsAnotherPass(t *testing.T) {
	t.Parallel()
	s, a := cluster.NewScope(t), &entries{reconcile: func(e *api.Entry) (lifecycle.Result, error) {
		if len(e.Status.Conditions) > 0 {
			return reportAmount(e)
		}
		meta.SetStatusCondition(&e.Status.Conditions, metav1.Condition{
			Type: "Ready", Status: metav1.ConditionUnknown, Reason: "Starting",
		})
		return lifecycle.Result{}, nil
	}}
	drive(t, s, &wire{}, &api.Entry{}, a, options{Finalizer: finalizer})
	e := entry(s.Meta("a"))
	s.Create(e)
	awaitConditions(s, e, "Ready=True Tested: 0")
}

// frozen is a client whose cache has stopped at one version of an Entry.
type frozen struct {
	client.Client
	entry *api.Entry
}

func (c frozen) Get(_ context.Context, _ client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	c.entry.DeepCopyInto(obj.(*api.Entry))
	return nil
}

func TestARetryThatOvertakesTheCacheClearsTheError(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	e, failure := entry(s.Meta("a")), errDown
	s.Create(e)
	r, err := lifecycle.New(withClient{newManager(t, s, &wire{}), frozen{s.Client, e.DeepCopy()}}, &api.Entry{},
		failWith[*api.Entry](&failure), options{})
	testbed.Must(t, err)
	request := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e)}
	_, err = r.Reconcile(t.Context(), request)
	testbed.Equal(t, "the error", fmt.Sprint(err), errDown.Error())
	awaitConditions(s, e, "ReconcileError=True ReconcileFailed: the backend is down")

	failure = nil
	_, err = r.Reconcile(t.Context(), request)
	testbed.Must(t, err)
	awaitConditions(s, e)
}
