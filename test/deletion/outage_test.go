package deletion_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// stopServer may be called only by a test that does not run in parallel. The server starts again after it at the
// latest.
func stopServer(t *testing.T) (restart func()) {
	testbed.Must(t, server.Stop())
	restart = sync.OnceFunc(func() { testbed.Must(t, startServer(context.Background())) })
	t.Cleanup(restart)
	return restart
}

func creator(name string) func(client.Object) {
	return func(obj client.Object) { obj.SetAnnotations(map[string]string{v1alpha1.AnnotationCreatedBy: name}) }
}

// request is a dry run, and whether a guard is to refuse it while the server is down.
type request struct {
	guarded bool
	send    func() error
}

func expectGuarded(t *testing.T, requests map[string]request) {
	t.Helper()
	for name, r := range requests {
		if err := r.send(); r.guarded && testbed.Contains(fmt.Sprint(err), `failed calling webhook "guard.`) != nil ||
			!r.guarded && err != nil {
			t.Errorf("%s: got %v, want a refusal: %t", name, err, r.guarded)
		}
	}
}

func (s scope) creating(c client.Client, obj client.Object, changes ...func(client.Object)) func() error {
	obj.SetNamespace(s.Name)
	obj.SetName("new")
	for _, change := range changes {
		change(obj)
	}
	return func() error { return c.Create(s.t.Context(), obj, client.DryRunAll) }
}

func (s scope) patching(obj client.Object, patch string) func() error {
	return func() error {
		return s.Client.Patch(s.t.Context(), obj.DeepCopyObject().(client.Object), merge(patch), client.DryRunAll)
	}
}

func TestInAnOutageOnlyWhatCouldDoHarmIsRefused(t *testing.T) {
	const creators = `
resources:
- {group: apps, resource: deployments, recordCreator: true}
- {group: apps, resource: replicasets, recordCreator: true, owners: [{group: apps, resource: deployments}]}`
	s, other := startRing(t, settings), startRing(t, creators)
	web, rolling := s.deployment("web"), other.deployment("rolling")
	owned, plain := s.configMap("owned", label("app", "web")), s.configMap("plain")
	s.awaitOwners(owned, web)
	// A Ring that is not ready stamps nothing, but its references are still there.
	stalled := startRing(t, shop)
	stalledWeb := stalled.deployment("web")
	stalled.EditRing(shop + notServed)
	stalled.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonResourceNotFound)

	admin, editor := s.Client, s.editor()
	kubernetes := s.ClientOf(s.User("system:serviceaccount:kube-system:deployment-controller", "system:masters"))
	ownerLabel := v1alpha1.OwnerLabel(s.Name)
	copied := func(obj client.Object) {
		obj.SetLabels(owned.Labels)
		obj.SetOwnerReferences(owned.OwnerReferences)
	}
	in := func(namespace string) func(client.Object) {
		return func(obj client.Object) { obj.SetNamespace(namespace) }
	}
	clusterScoped := &corev1.Namespace{}
	bring := fmt.Sprintf(
		`{"metadata":{"labels":{%q:%q},"ownerReferences":[{"apiVersion":"apps/v1","kind":"Deployment","name":"web",`+
			`"uid":%[2]q}]}}`, ownerLabel, web.UID,
	)
	secret, leaving := s.secret("secret"), s.configMap("leaving", finalizer(foreign))
	s.delete(leaving)

	restart := stopServer(t)
	expectGuarded(t, map[string]request{
		"a restored copy": {true, s.creating(admin, &corev1.ConfigMap{}, copied)},
		"a copy outside the Ring": {
			true, s.creating(admin, &corev1.ConfigMap{}, copied, in(metav1.NamespaceDefault)),
		},
		"a copy to another kind":          {true, s.creating(admin, &corev1.Secret{}, copied)},
		"a copy to a cluster-scoped kind": {true, s.creating(admin, clusterScoped, copied, in(""))},
		"a copy over an object":           {true, s.patching(plain, bring)},
		"a copy over another kind":        {true, s.patching(secret, bring)},
		"a copy for a Ring that is not ready": {
			true, stalled.creating(admin, &corev1.ConfigMap{}, ownedBy(stalledWeb),
				label(v1alpha1.OwnerLabel(stalled.Name), string(stalledWeb.UID))),
		},
		"naming another owner": {true, s.patching(owned, toShop)},
		"naming another and losing the label": {
			true, s.patching(owned, `{"metadata":{"labels":{"app":"shop","`+ownerLabel+`":null}}}`),
		},
		"naming no owner": {true, s.patching(owned, `{"metadata":{"labels":{"app":null}}}`)},
		"a keep mark": {
			true, s.patching(owned, `{"metadata":{"annotations":{"helm.sh/resource-policy":"keep"}}}`),
		},
		"another's name as creator": {true, s.creating(editor, &corev1.ConfigMap{}, creator("admin"))},
		"the same with a made-up controller": {
			true, s.creating(editor, &corev1.ConfigMap{}, creator("admin"),
				refersTo(metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: "a", UID: "a", Controller: new(true)})),
		},
		"a change of creator": {
			true, s.patching(plain, `{"metadata":{"annotations":{"signet.dev/created-by":"another"}}}`),
		},
		"the same on a deleted object": {
			true, s.patching(leaving, `{"metadata":{"annotations":{"signet.dev/created-by":"another"}}}`),
		},

		"a new object":              {false, s.creating(admin, &corev1.ConfigMap{}, label("app", "web"))},
		"one's own name as creator": {false, s.creating(editor, &corev1.ConfigMap{}, creator("editor"))},
		"a reference of one's own": {
			false, s.creating(admin, &corev1.ConfigMap{}, label("app", "web"), ownedBy(web)),
		},
		"a child with its controller's labels": {
			false, s.creating(admin, &corev1.Secret{}, label(ownerLabel, string(web.UID)), controlledBy(web)),
		},
		"a copy in an excluded namespace": {
			false, s.creating(admin, &corev1.ConfigMap{}, copied, in(metav1.NamespaceSystem)),
		},
		"a copy by Kubernetes": {
			false, s.creating(kubernetes, &corev1.ConfigMap{}, copied, creator("admin")),
		},
		"an edit of data": {false, s.patching(owned, `{"data":{"a":"b"}}`)},
		"an edit of other metadata": {
			false,
			s.patching(
				owned, `{"metadata":{"labels":{"tier":"a"},"annotations":{"argocd.argoproj.io/sync-options":"Replace=true"}}}`,
			),
		},
		"naming a first owner": {false, s.patching(plain, toShop)},
		"a manifest that replaces the object": {
			false,
			s.patching(owned, `{"metadata":{"labels":{"app":"shop","`+ownerLabel+
				`":null},"annotations":null,"ownerReferences":null}}`),
		},
		"removing the reference": {false, s.patching(owned, `{"metadata":{"ownerReferences":null}}`)},
	})

	// The Deployment controller copies the creator to a new ReplicaSet, and the garbage collector goes on.
	other.Patch(rolling, `{"spec":{"template":{"spec":{"hostname":"next"}}}}`)
	testbed.Eventually(t, func() error {
		var sets appsv1.ReplicaSetList
		testbed.Must(t, admin.List(t.Context(), &sets, client.InNamespace(other.Name)))
		return testbed.Contains(fmt.Sprint(len(sets.Items), " sets"), "2 sets")
	})
	s.delete(web)
	s.AwaitGone(owned)

	restart()
	testbed.Eventually(t, s.creating(admin, &corev1.ConfigMap{}, copied))
}

// A match condition that failed would refuse the request, whatever it changes.
func TestTheGuardComparesWhatAnExpressionReads(t *testing.T) {
	const ring = `
resources:
- {group: apps, resource: deployments}
- group: test.example.com
  resource: brokers
  version: v1beta2
  owners: [{group: apps, resource: deployments, nameExpression: %q}]
- resource: services
  version: v1
  owners: [{group: apps, resource: deployments, nameExpression: %q}]`
	narrow := startRing(t, fmt.Sprintf(ring, "object.spec.targets[0].name", "object.spec.selector.app"))
	wide := startRing(t, fmt.Sprintf(ring, "[object].map(o, o.spec.targets[0].name)[0]",
		"object.metadata.labels.filter(k, k == 'web')[0]"))
	odd := startRing(t, fmt.Sprintf(ring, "object.?spec.?odd.?a.?b.orValue('web')",
		"[object].map(o, o.spec.selector.app)[0]"))
	requests := map[string]request{}
	for name, s := range map[string]scope{"narrow": narrow, "wide": wide, "odd": odd} {
		web, broker := s.deployment("web"), s.brokerIn("v1beta2", "a")
		broker.Object["spec"] = map[string]any{"targets": []any{map[string]any{"name": "web"}}}
		s.Create(broker)
		service := s.service("a", label("web", ""), func(obj client.Object) {
			obj.(*corev1.Service).Spec.Selector = map[string]string{"app": "web"}
		})
		s.awaitOwners(broker, web)
		s.awaitOwners(service, web)
		add := func(what string, obj client.Object, patch string, guarded bool) {
			requests[name+": "+what] = request{guarded, s.patching(obj, patch)}
		}
		add("another target", broker, `{"spec":{"targets":[{"name":"shop"}]}}`, name != "odd")
		add("no spec", broker, `{"spec":null}`, name != "odd")
		add("another field", broker, `{"spec":{"size":"4"}}`, name == "wide")
		add("a number on the path", broker, `{"spec":{"odd":7}}`, name == "wide")
		add("a list on the path", broker, `{"spec":{"odd":[1]}}`, name != "narrow")
		add("a finalizer", broker, `{"metadata":{"finalizers":["`+foreign+`"]}}`, false)
		add("another selector", service, `{"spec":{"selector":{"app":"shop"}}}`, name != "wide")
		add("another label", service, `{"metadata":{"labels":{"web":null}}}`, name != "narrow")
		add("an annotation", service, `{"metadata":{"annotations":{"a":"b"}}}`, name == "odd")
		add("a finalizer of a built-in kind", service, `{"metadata":{"finalizers":["`+foreign+`"]}}`, false)
	}
	stopServer(t)
	expectGuarded(t, requests)
}
