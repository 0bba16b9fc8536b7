package lifecycle_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// Not parallel: it takes every Ring away.
func TestRingCRDIsDeletedAndCreatedAgain(t *testing.T) {
	const spec = `
resources:
- {group: apps, resource: deployments, finalizer: {}}
- resource: configmaps
  owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}]`
	s := cluster.NewScope(t)
	s.StartRing(spec)
	owner, dependent := testbed.Deployment(s.Meta("a")), &corev1.ConfigMap{ObjectMeta: s.Meta("config", "app", "a")}
	s.Create(owner, dependent)
	awaitFinalizers(s, owner, v1alpha1.ObjectFinalizer(s.Name))
	s.AwaitLabel(dependent, v1alpha1.OwnerLabel(s.Name), string(owner.UID))
	uid, partition := dependent.UID, dependent.Labels[v1alpha1.PartitionLabel(s.Name)]

	crd := testbed.Path("config/crd/signet.dev_rings.yaml")
	_, err := s.Kubectl(t.Context(), "", "delete", "--timeout=1m", "-f", crd)
	testbed.Must(t, err)
	awaitFinalizers(s, owner)
	s.AwaitLabel(dependent, v1alpha1.PartitionLabel(s.Name), "")

	_, err = s.Kubectl(t.Context(), "", "create", "-f", crd)
	testbed.Must(t, err)
	testbed.Eventually(t, func() error { return s.Client.Create(t.Context(), s.ParseRing(spec)) })
	awaitFinalizers(s, owner, v1alpha1.ObjectFinalizer(s.Name))
	s.AwaitLabel(dependent, v1alpha1.PartitionLabel(s.Name), partition)
	if dependent.UID != uid || dependent.DeletionTimestamp != nil || owner.DeletionTimestamp != nil ||
		len(dependent.OwnerReferences) != 1 {
		t.Errorf("the family is now %v and %v", owner.ObjectMeta, dependent.ObjectMeta)
	}

	testbed.Must(t, s.Client.Delete(t.Context(), owner))
	s.AwaitGone(owner, dependent)
}
