package deletion_test

import (
	"encoding/json"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// withServices has a dependent with a status, through which its ownerReferences can be written too.
const withServices = shop + `- resource: services
  owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}]
`

func (s scope) service(name string, changes ...func(client.Object)) *corev1.Service {
	return create(s, &corev1.Service{
		ObjectMeta: s.Meta(name), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone},
	}, changes...)
}

// savedCopy is an object as someone would keep it in a file.
type savedCopy struct {
	manifest string
	meta     metav1.ObjectMeta
}

func (s scope) save(obj *corev1.Service) savedCopy {
	saved := obj.DeepCopy()
	saved.UID, saved.ResourceVersion, saved.ManagedFields, saved.Status = "", "", nil, corev1.ServiceStatus{}
	return savedCopy{s.manifest(saved), saved.ObjectMeta}
}

func (s scope) write(saved savedCopy, args ...string) string {
	s.t.Helper()
	return s.MustKubectl(saved.manifest, append(args, "-f-")...)
}

// writeEveryWay writes a saved copy over the stored object, which must keep these owners.
func (s scope) writeEveryWay(saved savedCopy, owners ...client.Object) {
	s.t.Helper()
	encode := func(value any) string {
		text, err := json.Marshal(value)
		testbed.Must(s.t, err)
		return string(text)
	}
	merge := fmt.Sprintf(`{"metadata":{"labels":%s,"ownerReferences":%s}}`, encode(saved.meta.Labels),
		encode(saved.meta.OwnerReferences))
	operations := fmt.Sprintf(`[{"op":"add","path":"/metadata/labels","value":%s},{"op":"add","path":"/metadata/`+
		`ownerReferences","value":%s}]`,
		encode(saved.meta.Labels), encode(saved.meta.OwnerReferences))
	for _, args := range [][]string{
		{"apply"}, {"apply"},
		{"apply", "--server-side", "--force-conflicts"},
		{"replace"},
		{"patch", "--type=merge", "-p", merge},
		{"patch", "--type=strategic", "-p", merge},
		{"patch", "--type=json", "-p", operations},
		{"replace", "--subresource=status"},
		{"patch", "--subresource=status", "--type=merge", "-p", merge},
	} {
		// The answer shows what was stored. A later read could miss a reference that the backfill has repaired.
		got := s.write(saved, append(args, "-o", "jsonpath=[{.metadata.ownerReferences[*].uid}]")...)
		var want []any
		for _, owner := range owners {
			want = append(want, owner.GetUID())
		}
		if err := testbed.Contains(got, fmt.Sprint(want)); err != nil {
			s.t.Fatalf("kubectl %v: %v", args, err)
		}
	}
}

func TestASavedCopyBringsNoReferenceBack(t *testing.T) {
	s := begin(t, withServices)
	a := s.deployment("a")
	service := s.service("service", label("app", "a"))
	s.awaitOwners(service, a)
	saved := s.save(service)
	s.delete(a)
	s.AwaitGone(service, a)

	s.MustKubectl(saved.manifest, "apply", "-f-")
	s.writeEveryWay(saved)
	testbed.Must(t, testbed.Contains(s.write(saved, "replace"), "dropped the ownerReference to Deployment/a"))

	successor := s.deployment("a")
	s.awaitOwners(service, successor)
	s.writeEveryWay(saved, successor)
	s.awaitCollector()
	s.expectAlive(service)
}

// The label is then the same in the copy and in the stored object, and only the reference differs.
func TestARemovedReferenceStaysRemoved(t *testing.T) {
	s := begin(t, withServices)
	a := s.deployment("a")
	service := s.service("service", label("app", "a"))
	s.awaitOwners(service, a)
	saved := s.save(service)

	s.Patch(service, `{"metadata":{"ownerReferences":null}}`)
	s.awaitReconciled(service, "True Stamped", "will not be deleted with Deployment/a, because the reference was removed")
	s.writeEveryWay(saved)
	s.awaitBackfill(a)
	s.awaitOwners(service)
	testbed.Equal(t, "the partition", service.Labels[v1alpha1.PartitionLabel(s.Name)],
		a.Labels[v1alpha1.PartitionLabel(s.Name)])

	s.delete(a)
	s.AwaitGone(a)
	s.awaitReconciled(service, "False OwnerNotFound")
	s.awaitOwners(service, s.deployment("a"))
}

// awaitBackfill has the backfill give a new Service an owner, so it has seen the earlier changes of Services.
func (s scope) awaitBackfill(owner client.Object) {
	s.t.Helper()
	canary := s.service("canary")
	s.Patch(canary, fmt.Sprintf(`{"metadata":{"labels":{"app":%q}}}`, owner.GetName()))
	s.awaitOwners(canary, owner)
}
