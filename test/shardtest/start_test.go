package shardtest

import (
	"context"
	"errors"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	ledger "github.com/signet-k8s/signet/examples/ledger/api"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/pkg/shard/shardtest"
	"github.com/signet-k8s/signet/test/testbed"
)

func (s scope) wantNoTraceOf(ring string) {
	s.t.Helper()
	ctx, ofRing := s.t.Context(), client.MatchingLabels{v1alpha1.LabelRing: ring}
	if err := s.Client.Get(ctx, client.ObjectKey{Name: ring}, &v1alpha1.Ring{}); !apierrors.IsNotFound(err) {
		s.t.Errorf("reading the Ring returned %v, want not found", err)
	}
	var leases coordinationv1.LeaseList
	var webhooks admissionregistrationv1.MutatingWebhookConfigurationList
	testbed.Must(s.t, errors.Join(s.Client.List(ctx, &leases, ofRing), s.Client.List(ctx, &webhooks, ofRing)))
	testbed.Equal(s.t, "the Leases that are left", len(leases.Items), 0)
	testbed.Equal(s.t, "the webhook configurations that are left", len(webhooks.Items), 0)
}

func TestOneRingFollowsAnotherOfTheSameName(t *testing.T) {
	s := newScope(t)
	opts := shardtest.Options{
		Config: cluster.Config, Scheme: runtime.NewScheme(), RingFile: testbed.Path("examples/ledger/ring.yaml"),
	}
	testbed.Must(t, ledger.AddToScheme(opts.Scheme))
	opts.SetUp = func(mgr ctrl.Manager) error {
		idle := reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, nil })
		return ctrl.NewControllerManagedBy(mgr).For(&ledger.Ledger{}).Complete(shard.Guard(mgr, &ledger.Ledger{}, idle))
	}
	c, err := client.New(cluster.Config, client.Options{Scheme: opts.Scheme})
	testbed.Must(t, err)
	s.MustKubectl("", "label", "namespace", s.Name, "example.com/ledger=true")
	obj := &ledger.Ledger{ObjectMeta: s.Meta("ledger")}
	testbed.Must(t, c.Create(t.Context(), obj))

	// The later rounds name only the resources, so they get the default name.
	for _, name := range []string{"ledger", "test", "test"} {
		ring := s.start(opts)
		_, err := shardtest.Start(t.Context(), opts)
		wantError(t, err, "a Ring named "+name+" exists")
		before := s.holder(ring, obj)
		testbed.Must(t, ring.Move(t.Context(), obj))
		if s.holder(ring, obj) == before {
			t.Error("the object did not move")
		}
		testbed.Must(t, ring.Close())
		s.wantNoTraceOf(name)
		testbed.Must(t, c.Get(t.Context(), client.ObjectKeyFromObject(obj), obj))
		testbed.Equal(t, "the labels that are left", len(obj.Labels), 0)
		wantError(t, ring.MoveAll(t.Context()), "closed")
		wantError(t, ring.Move(t.Context(), obj), "closed")

		opts.RingFile = ""
		opts.Ring = &v1alpha1.Ring{
			Spec: v1alpha1.RingSpec{Resources: []v1alpha1.Resource{{Group: "ledger.example.com", Resource: "ledgers"}}},
		}
	}
}

func TestAFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	for want, edit := range map[string]func(*shardtest.Options){
		`did you mean group "", resource "secrets"`: func(o *shardtest.Options) {
			o.Ring.Spec.Resources[1].Resource = "secret"
		},
		"setting up the controllers: no luck": func(o *shardtest.Options) {
			o.SetUp = func(ctrl.Manager) error { return errors.New("no luck") }
		},
		"failed: no database": func(o *shardtest.Options) {
			o.SetUp = func(mgr ctrl.Manager) error {
				return mgr.Add(manager.RunnableFunc(func(context.Context) error { return errors.New("no database") }))
			}
		},
	} {
		t.Run("", func(t *testing.T) {
			s := newScope(t)
			opts := s.options(reconcileWith(sign))
			edit(&opts)
			_, err := shardtest.Start(t.Context(), opts)
			wantError(t, err, want)
			s.wantNoTraceOf(s.Name)
		})
	}
}

func TestBadOptions(t *testing.T) {
	s := newScope(t)
	for want, edit := range map[string]func(*shardtest.Options){
		"Config is required":               func(o *shardtest.Options) { o.Config = nil },
		"SetUp is required":                func(o *shardtest.Options) { o.SetUp = nil },
		"exactly one of Ring and RingFile": func(o *shardtest.Options) { o.Ring = nil },
		"no such file":                     func(o *shardtest.Options) { o.Ring, o.RingFile = nil, "absent.yaml" },
		"does not hold a Ring": func(o *shardtest.Options) {
			o.Ring, o.RingFile = nil, testbed.Path("examples/ledger/rbac.yaml")
		},
		"must be Leases, not Builtin": func(o *shardtest.Options) { o.Ring.Spec.Members.Type = v1alpha1.MembersBuiltin },
		"spec.resources":              func(o *shardtest.Options) { o.Ring.Spec.Resources = nil },
	} {
		opts := s.options(reconcileWith(sign))
		edit(&opts)
		_, err := shardtest.Start(t.Context(), opts)
		wantError(t, err, want)
	}
}
