package lifecycle_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/examples/ledger/api"
	"github.com/signet-k8s/signet/pkg/lifecycle"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestOwnerResolution(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	a, b := &corev1.ConfigMap{ObjectMeta: s.Meta("a")}, &corev1.ConfigMap{ObjectMeta: s.Meta("b")}
	gone, former := &corev1.ConfigMap{ObjectMeta: s.Meta("gone")}, &corev1.ConfigMap{ObjectMeta: s.Meta("again")}
	s.Create(a, b, gone, former)
	testbed.Must(t, errors.Join(s.Client.Delete(t.Context(), gone), s.Client.Delete(t.Context(), former)))
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("again")})

	of := func(owners ...client.Object) metav1.ObjectMeta {
		m := s.Meta("dependent")
		for _, owner := range owners {
			m = ownedBy(m, "v1", "ConfigMap", owner)
		}
		return m
	}
	controlled, clusterScoped := of(a, b), of(a)
	controlled.OwnerReferences[1].Controller, clusterScoped.Namespace = new(true), ""

	resolver := lifecycle.NewOwnerResolver(s.Client, s.Client)
	for name, tc := range map[string]struct {
		dependent     metav1.ObjectMeta
		owner, reason string
	}{
		"plain":            {dependent: of(a), owner: "a"},
		"controller first": {dependent: controlled, owner: "b"},
		"first that lives": {dependent: of(former, b), owner: "b"},
		"another kind":     {dependent: ownedBy(of(), "v1", "Secret", a), reason: "no ownerReference has that kind"},
		"another group": {
			dependent: ownedBy(of(), "example.com/v1", "ConfigMap", a), reason: "no ownerReference has that kind",
		},
		"deleted":       {dependent: of(gone), reason: "does not exist"},
		"re-created":    {dependent: of(former), reason: "re-created"},
		"illegal scope": {dependent: clusterScoped, reason: "cannot have a namespaced owner"},
	} {
		owner := &corev1.ConfigMap{}
		err := resolver.GetLive(t.Context(), entry(tc.dependent), owner)
		if owner.Name != tc.owner || (err == nil) != (tc.reason == "") ||
			(err != nil && (!errors.Is(err, lifecycle.ErrOwnerNotFound) || !strings.Contains(err.Error(), tc.reason))) {
			t.Errorf("%s: got %q, %v; want %q, %q", name, owner.Name, err, tc.owner, tc.reason)
		}
	}
}

// lagging stands for a cache that has not seen any ConfigMap yet.
type lagging struct{ client.Client }

func (c lagging) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if _, late := obj.(*corev1.ConfigMap); late {
		return apierrors.NewNotFound(corev1.Resource("configmaps"), key.Name)
	}
	return c.Client.Get(ctx, key, obj, opts...)
}

func TestPauseOfAnOwnerThatIsNotCachedYet(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	owner := &corev1.ConfigMap{ObjectMeta: s.Meta("owner", "signet.dev/paused", "true")}
	s.Create(owner)
	e := entry(ownedBy(s.Meta("a"), "v1", "ConfigMap", owner))
	s.Create(e)

	a := &entries{}
	r, err := lifecycle.New(withClient{newManager(t, s, &wire{}), lagging{s.Client}}, &api.Entry{}, a, options{
		Owners: []client.Object{&corev1.ConfigMap{}},
	})
	testbed.Must(t, err)
	if next, err := r.Reconcile(t.Context(),
		reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e)}); err != nil || next.RequeueAfter == 0 {
		t.Errorf("got %v, %v; want the object to wait", next, err)
	}
	a.expect(t, "Reconcile a", 0)
}
