package install

import (
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const deleteRingsFirst = `Run "kubectl delete rings --all", or "kubectl signet cleanup --all"`

// refuses runs kubectl until it is refused with a message. The API server takes up to 30 seconds to learn of a new CRD.
func (s *site) refuses(t *testing.T, message string, args ...string) {
	t.Helper()
	awaitRefusal(t, func() error {
		_, err := s.Kubectl(t.Context(), "", args...)
		return err
	}, message)
}

// awaitUnguarded waits until the API server has seen that no Ring needs the server.
func (s *site) awaitUnguarded(t *testing.T) {
	t.Helper()
	s.awaitOutput(t, "deleted", "delete", "--dry-run=server", "crd/rings.signet.dev")
}

func (s *site) requireGone(t *testing.T) {
	t.Helper()
	const kinds = "validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings," +
		"flowschemas,prioritylevelconfigurations,clusterroles,clusterrolebindings"
	s.kubectl(t, "wait", "--for=delete", "--timeout=60s", "crd/rings.signet.dev")
	left := s.kubectl(t, "get", kinds, "-l", "app.kubernetes.io/name=signet", "-o", "name") +
		s.kubectl(t, "get", "mutatingwebhookconfigurations", "-o", "name")
	if left != "" {
		t.Errorf("left behind:\n%s", left)
	}
}

// checkGuard tries to delete each thing that the Ring shop needs.
func (s *site) checkGuard(t *testing.T) {
	t.Helper()
	s.refuses(t, deleteRingsFirst, "delete", "--dry-run=server", "crd/rings.signet.dev")
	for _, name := range []string{
		"crd/rings.signet.dev", "namespace/" + s.namespace, "deployment/signet-server", "service/signet-webhook",
		"serviceaccount/signet-server", "rolebinding/signet-server", "clusterrolebinding/signet-server-resources",
	} {
		s.refuses(t, deleteRingsFirst, "-n", s.namespace, "delete", "--wait=false", name)
	}
	s.kubectl(t, "-n", "default", "create", "serviceaccount", "signet-server")
	s.kubectl(t, "-n", "default", "delete", "serviceaccount", "signet-server")

	for _, role := range []struct {
		name, resource string
		needed         bool
	}{{"ours", "services", true}, {"unrelated", "secrets", false}, {"signet-ring-another", "services", false}} {
		s.kubectl(t, "create", "clusterrole", role.name, "--verb=get", "--resource="+role.resource)
		s.kubectl(t, "label", "clusterrole", role.name, v1alpha1.LabelAggregateToServer+"=true")
		if role.needed {
			s.refuses(t, "kubectl delete ring shop", "delete", "--dry-run=server", "clusterrole", role.name)
			s.kubectl(t, "label", "clusterrole", role.name, v1alpha1.LabelAggregateToServer+"-")
		}
		s.kubectl(t, "delete", "clusterrole", role.name)
	}
}

func (s *site) requireUnstamped(t *testing.T) {
	t.Helper()
	s.kubectl(t, "wait", "--for=delete", "--timeout=60s", "ring/shop")
	if left := s.kubectl(t, "-n", "shop", "get", "deployment/storefront", "-o",
		"jsonpath={.metadata.labels}{.metadata.finalizers}"); strings.Contains(left, v1alpha1.Domain) {
		t.Errorf("the Deployment still has %s", left)
	}
}

// TestKustomizeWithoutCertManager installs as docs/install.md says, and then uninstalls in each wrong order.
func TestKustomizeWithoutCertManager(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	s := newPlainSite(t, testbed.Namespace, nil)
	s.runDocumented(t, "openssl req")
	s.runDocumented(t, "caBundle\\\":")

	t.Log("Naming the image in an overlay, and applying twice")
	overlay := filepath.Join(s.Dir, "checkout", "overlay")
	writeFile(t, filepath.Join(overlay, "kustomization.yaml"), "resources: [../config/own-secret]\n"+
		"images: [{name: localhost/signet, newName: example.com/signet, newTag: v1}]")
	s.kubectl(t, "apply", "-k", overlay)
	s.kubectl(t, "apply", "-k", overlay)
	testbed.Equal(t, "image", get(t, s, "signet-server", &appsv1.Deployment{}).Spec.Template.Spec.Containers[0].Image,
		"example.com/signet:v1")
	s.startPod(t, serverBinary(t))
	s.awaitValidator(t)
	s.showFirstStamp(t)
	s.checkGuard(t)

	t.Log("Deleting the role ahead of its Ring")
	shop := []string{"-f", testbed.Path("examples/shop/rbac.yaml"), "-f", testbed.Path("examples/shop/ring.yaml")}
	_, err := s.Kubectl(t.Context(), "", append([]string{"delete", "--timeout=60s"}, shop...)...)
	requireRefusal(t, err, `Run "kubectl delete ring shop --ignore-not-found", and then repeat this command`)
	s.requireUnstamped(t)
	s.awaitOutput(t, "", append([]string{"delete", "--ignore-not-found"}, shop...)...)

	t.Log("Deleting the CRD with no Ring, and applying it again under the running server")
	s.awaitUnguarded(t)
	s.kubectl(t, "delete", "--timeout=60s", "crd/rings.signet.dev")
	s.kubectl(t, "apply", "-k", overlay)
	s.awaitOutput(t, "", append([]string{"apply"}, shop...)...)
	s.awaitOutput(t, v1alpha1.ObjectFinalizer("shop"), "-n", "shop", "get", "deployment/storefront", "-o", "yaml")

	t.Log("Deleting the installation ahead of the Ring")
	s.refuses(t, deleteRingsFirst, "delete", "--dry-run=server", "crd/rings.signet.dev")
	_, err = s.Kubectl(t.Context(), "", "delete", "--timeout=60s", "-k", overlay)
	requireRefusal(t, err, deleteRingsFirst)
	s.runDocumented(t, "kubectl delete rings --all")
	s.requireUnstamped(t)
	s.kubectl(t, "delete", "--ignore-not-found", "--wait=false", "-k", overlay)
	s.requireGone(t)
}

func requireRefusal(t *testing.T, err error, message string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), message) {
		t.Fatalf("got %v, want a refusal with %q", err, message)
	}
}
