package install

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// runShop is the main job, with the shop example's own ClusterRole: stamps, owners, status,
// deletion of dependents, and taking the stamps off again.
func (s *site) runShop(t *testing.T) {
	t.Helper()
	s.kubectl(t, "apply", "-f", testbed.Path("examples/shop/rbac.yaml"), "-f", testbed.Path("examples/shop/ring.yaml"))
	s.kubectl(t, "wait", "--for=condition=Ready", "--timeout=60s", "ring/shop")
	s.kubectl(t, "apply", "-f", testbed.Path("examples/shop/app.yaml"))
	s.awaitOutput(t, "2 dependents", "-n", "shop", "get", "deployment/storefront", "-o", "jsonpath={.status.conditions}")
	s.awaitOutput(t, v1alpha1.ReconciledCondition("shop"), "-n", "shop", "get", "service/storefront", "-o",
		"jsonpath={.status.conditions}")

	// Only the webhook can stamp a dry run, so this one came through the Service.
	s.awaitOutput(t, v1alpha1.ObjectFinalizer("shop"), "-n", "shop", "create", "deployment", "kiosk", "--image=kiosk",
		"--dry-run=server", "-o", "yaml")
	kiosk := testbed.Deployment(metav1.ObjectMeta{Namespace: "shop", Name: "kiosk"})
	stray := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "stray", Labels: map[string]string{"app": "nobody"}},
	}
	testbed.Must(t, s.Client.Create(t.Context(), kiosk))
	testbed.Must(t, s.Client.Create(t.Context(), stray))
	s.awaitOutput(t, v1alpha1.ReasonOwnerNotFound, "-n", "shop", "get", "events")

	s.kubectl(t, "-n", "shop", "delete", "deployment/storefront", "--timeout=60s")
	if left := s.kubectl(t, "-n", "shop", "get", "configmaps,services", "-l", "app=storefront", "-o", "name"); left != "" {
		t.Errorf("the owner went before its dependents:\n%s", left)
	}

	s.kubectl(t, "delete", "ring/shop", "--timeout=60s")
	after := &appsv1.Deployment{}
	testbed.Must(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(kiosk), after))
	if len(after.Labels)+len(after.Finalizers)+len(after.Status.Conditions) > 0 {
		t.Errorf("the Ring left labels %v, finalizers %v and conditions %v", after.Labels, after.Finalizers,
			after.Status.Conditions)
	}
}

// runMembers runs a sharded controller with the shipped roles, as docs/install.md binds them, and
// has the server fence it.
func (s *site) runMembers(t *testing.T) {
	t.Helper()
	mirror, err := testbed.Build(t.Context(), "./examples/mirror")
	testbed.Must(t, err)
	s.kubectl(t, "apply", "-f", testbed.Path("examples/mirror/rbac.yaml"), "-f", testbed.Path("examples/mirror/ring.yaml"))
	for _, line := range []string{
		"create namespace reflected",
		"label namespace reflected example.com/mirror=true",
		"-n mirror-system create serviceaccount member",
		"create clusterrolebinding member-rings --clusterrole=signet-viewer --serviceaccount=mirror-system:member",
		"-n mirror-system create rolebinding member --clusterrole=signet-member --serviceaccount=mirror-system:member",
		"create clusterrole mirrored --resource=configmaps,secrets --verb=get,list,watch,patch,create",
		"create clusterrolebinding member-objects --clusterrole=mirrored --serviceaccount=mirror-system:member",
	} {
		s.kubectl(t, strings.Fields(line)...)
	}
	member, err := s.Run(mirror, "--kubeconfig="+s.kubeconfigOf(t, "mirror-system", "member"), "--lease-duration=4s")
	testbed.Must(t, err)
	s.kubectl(t, "-n", "reflected", "create", "configmap", "settings")
	s.awaitOutput(t, v1alpha1.PartitionLabel("mirror"), "-n", "reflected", "get", "secret/settings", "--show-labels")

	member.Kill()
	s.awaitOutput(t, v1alpha1.ReasonNoMembers, "get", "ring/mirror", "-o", "jsonpath={.status.conditions}")
	testbed.Eventually(t, func() error {
		var leases coordinationv1.LeaseList
		if err := s.Client.List(t.Context(), &leases, client.InNamespace("mirror-system")); err != nil ||
			len(leases.Items) == 0 {
			return err
		}
		return fmt.Errorf("the dead member's Lease %s is still there", leases.Items[0].Name)
	})
}
