package deletion_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/webhook"
	"github.com/signet-k8s/signet/test/testbed"
)

// settings is a Ring in which only the garbage collector deletes the ConfigMaps, unless its first resource gets a
// finalizer.
const settings = `
resources:
- {group: apps, resource: deployments}
- {group: apps, resource: statefulsets}
- resource: configmaps
  recordCreator: true
  owners:
  - {group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}
  - {group: apps, resource: statefulsets, nameExpression: "object.metadata.labels['app']"}
`

// byEitherDeleter runs a test with the garbage collector as the one that deletes dependents, and again with Signet.
func byEitherDeleter(t *testing.T, test func(scope)) {
	t.Parallel()
	for name, spec := range map[string]string{
		"collector": settings, "signet": strings.Replace(settings, "deployments}", "deployments, finalizer: {}}", 1),
	} {
		t.Run(name, func(t *testing.T) { test(begin(t, spec)) })
	}
}

func (s scope) statefulSet(name string) *appsv1.StatefulSet {
	like := testbed.Deployment(s.Meta(name)).Spec
	return create(s, &appsv1.StatefulSet{
		ObjectMeta: s.Meta(name), Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(0)), Selector: like.Selector, Template: like.Template,
		},
	})
}

func (s scope) configMaps(n int, changes ...func(client.Object)) (all []client.Object) {
	for i := range n {
		all = append(all, s.configMap(fmt.Sprint("c", i), changes...))
	}
	return all
}

// editor returns the client of a user who may change ConfigMaps, but not delete them.
func (s scope) editor() client.Client {
	s.Create(&rbacv1.Role{
		ObjectMeta: s.Meta("editor"), Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "create", "patch"}},
		},
	},
		&rbacv1.RoleBinding{
			ObjectMeta: s.Meta("editor"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "editor"},
			Subjects: []rbacv1.Subject{{Kind: "User", Name: "editor"}},
		})
	editor := s.ClientOf(s.User("editor"))
	testbed.Eventually(s.t, func() error {
		return editor.Create(s.t.Context(), &corev1.ConfigMap{ObjectMeta: s.Meta("probe")}, client.DryRunAll)
	})
	return editor
}

func merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

const toShop = `{"metadata":{"labels":{"app":"shop"}}}`

func TestDependentsThatNameANewOwnerOutliveTheOld(t *testing.T) {
	byEitherDeleter(t, func(s scope) {
		web, next := s.deployment("web"), s.deployment("shop")
		all := s.configMaps(60, label("app", "web"))
		s.awaitOwners(all[0], web)
		for _, obj := range all {
			s.Patch(obj, toShop)
			testbed.Equal(s.t, "the references after the very request", len(obj.GetOwnerReferences()), 0)
		}
		s.delete(web)
		s.AwaitGone(web)
		s.awaitCollector()
		for _, obj := range all {
			s.awaitOwners(obj, next)
			if events := fmt.Sprint(s.events(obj)); strings.Contains(events, "OwnerNotFound") {
				s.t.Errorf("%s has the Events %s", obj.GetName(), events)
			}
		}
	})
}

// The cluster refuses that user's change of a reference, so the webhook has to leave it in place.
func TestDependentsOutliveTheOldOwnerWhoeverRenamesIt(t *testing.T) {
	byEitherDeleter(t, func(s scope) {
		web, next, editor := s.deployment("web"), s.deployment("shop"), s.editor()
		all := s.configMaps(3*backfillRate, label("app", "web"))
		for _, obj := range all {
			testbed.Must(s.t, editor.Patch(s.t.Context(), obj, merge(toShop)))
			testbed.Equal(s.t, "the references after the request", len(obj.GetOwnerReferences()), 1)
		}
		s.delete(web)
		s.AwaitGone(web)
		for _, obj := range all {
			s.awaitOwners(obj, next)
		}
	})
}

func TestADependentStaysWhileItNamesALiveOwner(t *testing.T) {
	byEitherDeleter(t, func(s scope) {
		web := s.deployment("web")
		// There are more than the backfill can give a second reference in time.
		all := s.configMaps(3*backfillRate, label("app", "web"))
		s.awaitOwners(all[0], web)
		successor := s.statefulSet("web")
		s.delete(web)
		s.AwaitGone(web)
		for _, obj := range all {
			s.awaitOwners(obj, successor)
		}

		again := s.deployment("web")
		born := s.configMap("born", label("app", "web"))
		testbed.Equal(s.t, "the references at birth", len(born.OwnerReferences), 2)
		s.delete(successor)
		s.awaitOwners(born, again)
		s.delete(again)
		s.AwaitGone(append(all, born)...)
	})
}

func TestALeftOverReferenceYieldsToAKeepMark(t *testing.T) {
	t.Parallel()
	s := scope{cluster.NewScope(t), t}
	web := s.deployment("web")
	const mark = `{"metadata":{"annotations":{"helm.sh/resource-policy":"keep"}}}`
	before := s.configMap("before", label("app", "web"), ownedBy(web))
	after := s.configMap("after", label("app", "web"), ownedBy(web))
	unmarked := s.configMap("unmarked", label("app", "web"), ownedBy(web))
	s.Patch(before, mark)
	s.StartRing(settings)
	s.awaitAdmission()
	s.awaitOwners(before)
	s.awaitPartition(after)
	s.Patch(after, mark)
	testbed.Equal(t, "the references after the very request", len(after.OwnerReferences), 0)

	s.delete(web)
	s.AwaitGone(unmarked)
	s.awaitCollector()
	s.expectAlive(before, after)
}

func TestWhatArgoCDTracksGetsNoReference(t *testing.T) {
	s := begin(t, settings)
	web := s.deployment("web")
	tracked := func(obj client.Object) {
		obj.SetAnnotations(map[string]string{"argocd.argoproj.io/tracking-id": "app:/ConfigMap:ns/born"})
	}
	born, adopted := s.configMap("born", label("app", "web"), tracked), s.configMap("adopted", label("app", "web"))
	s.awaitOwners(adopted, web)
	s.Patch(adopted, `{"metadata":{"annotations":{"argocd.argoproj.io/tracking-id":"app:/ConfigMap:ns/adopted"}}}`)
	for _, obj := range []*corev1.ConfigMap{born, adopted} {
		testbed.Equal(t, "the references", len(obj.OwnerReferences), 0)
		testbed.Equal(t, "the partition", obj.Labels[v1alpha1.PartitionLabel(s.Name)],
			web.Labels[v1alpha1.PartitionLabel(s.Name)])
	}
}

func TestACopyBringsNoReferenceAnywhere(t *testing.T) {
	s := begin(t, settings)
	web := s.deployment("web")
	original := s.configMap("original", label("app", "web"))
	s.awaitOwners(original, web)
	s.delete(web)
	s.AwaitGone(original)
	elsewhere := cluster.NewScope(t).Name
	withLabel := label(v1alpha1.OwnerLabel(s.Name), string(web.UID))
	outside := func(obj client.Object) { obj.SetNamespace(elsewhere) }

	existing := s.configMap("existing", label("app", "web"))
	before := existing.DeepCopy()
	ownedBy(web)(existing)
	testbed.Must(t, s.Client.Patch(t.Context(), existing, client.MergeFrom(before)))
	for _, copied := range []client.Object{
		existing,
		s.configMap("unlabelled", label("app", "web"), ownedBy(web)),
		s.configMap("of-an-earlier-ring", label("app", "web"), ownedBy(web),
			label(v1alpha1.OwnerLabel("earlier"), string(web.UID))),
		s.configMap("outside", label("app", "web"), ownedBy(web), withLabel, outside),
		s.configMap("outside-unlabelled", label("app", "web"), ownedBy(web), outside),
		s.secret("other-kind", ownedBy(web), withLabel),
	} {
		testbed.Equal(t, "the references of "+copied.GetName(), len(copied.GetOwnerReferences()), 0)
	}
	// A reference to an owner that the object does not name is its author's own.
	s.AwaitGone(s.configMap("theirs", label("app", "other"), ownedBy(web)))
}

func TestAnEditOfTheRingEndsItsReferencesAtOnce(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]string{
		"resource dropped": "resources: [{group: apps, resource: deployments}]",
		"expression dropped": "resources: [{group: apps, resource: deployments}, {resource: configmaps, owners: [{group: " +
			"apps, resource: deployments}]}]",
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, settings)
			web := s.deployment("web")
			all := s.configMaps(5*backfillRate, label("app", "web"))
			s.EditRing(spec)
			s.AwaitCondition(v1alpha1.ConditionReachable, v1alpha1.ReasonAnswered)
			s.delete(web)
			s.AwaitGone(web)
			for _, obj := range all {
				s.awaitOwners(obj)
			}
			config := &admissionregistrationv1.MutatingWebhookConfiguration{
				ObjectMeta: metav1.ObjectMeta{Name: webhook.ConfigurationName(s.Name)},
			}
			s.Await(config, func() error {
				if slices.ContainsFunc(config.Webhooks, webhook.IsGuard) {
					return errors.New("the guards are still registered")
				}
				return nil
			})
		})
	}
}

func TestAWriteOfTheStatusEndsNoReference(t *testing.T) {
	s := begin(t, `
resources:
- {resource: configmaps}
- {group: apps, resource: deployments, whenUnowned: Root,
  owners: [{resource: configmaps, nameExpression: "object.metadata.labels['config']"}]}`)
	owner := s.configMap("owner")
	dependent := s.deployment("dependent", label("config", "owner"))
	s.awaitOwners(dependent, owner)
	bare := testbed.Deployment(s.Meta("dependent"))
	testbed.Must(t, s.Client.Status().Update(t.Context(), bare))
	testbed.Equal(t, "the references", len(bare.OwnerReferences), 1)
}

func TestALeftOverReferenceDoesNotKeepArgoCDFromPruning(t *testing.T) {
	t.Parallel()
	s := scope{cluster.NewScope(t), t}
	web := s.deployment("web")
	tracked := func(obj client.Object) {
		obj.SetAnnotations(map[string]string{"argocd.argoproj.io/tracking-id": "app"})
	}
	leftOver := s.configMap("left-over", label("app", "web"), tracked)
	written := s.configMap("written", label("app", "web"), tracked, ownedBy(web))
	before := leftOver.DeepCopy()
	ownedBy(web)(leftOver)
	testbed.Must(t, s.Client.Patch(t.Context(), leftOver, client.MergeFrom(before),
		client.FieldOwner(objects.FieldManager)))
	s.StartRing(settings)
	s.awaitOwners(leftOver)
	s.awaitPartition(written)
	s.awaitOwners(written, web)
}
