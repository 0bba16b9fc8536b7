//go:build linux

package launcher

import (
	"net/url"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestAChildThatKnowsOnlyTheInClusterConfiguration(t *testing.T) {
	const usualDir = "/var/run/secrets/kubernetes.io/serviceaccount"
	const withEmptyDir = `mount -t tmpfs tmpfs /var/run && mkdir -p ` + usualDir + ` && exec "$@"`
	if out, err := command(t, "unshare", "--map-root-user", "--mount", "true").CombinedOutput(); err != nil {
		t.Skipf("this machine gives no mount namespace: %v: %s", err, out)
	}
	controller, err := testbed.Build(t.Context(), plainController)
	testbed.Must(t, err)
	s := startRing(t)
	binding := &rbacv1.ClusterRoleBinding{
		RoleRef:  rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: s.Name, Name: "launcher"}},
	}
	binding.Name = s.Name + "-launcher"
	s.Create(&corev1.ServiceAccount{ObjectMeta: s.Meta("launcher")}, binding)
	config, err := s.ServiceAccount(t.Context(), s.Name, "launcher")
	testbed.Must(t, err)
	account := t.TempDir()
	for name, content := range map[string]string{
		"token": config.BearerToken, "ca.crt": string(config.CAData), "namespace": s.Name,
	} {
		testbed.Must(t, os.WriteFile(filepath.Join(account, name), []byte(content), 0o600))
	}
	address, err := url.Parse(config.Host)
	testbed.Must(t, err)

	a := s.run("a", "unshare", "--map-root-user", "--mount", "sh", "-c", withEmptyDir, "sh",
		"env", "KUBERNETES_SERVICE_HOST="+address.Hostname(), "KUBERNETES_SERVICE_PORT="+address.Port(),
		launcherPath, "--ring", s.Name, "--disable-termination-log",
		"--service-account-dir", account, "--child-service-account-dir", usualDir, "--",
		"env", "-u", "KUBECONFIG", "HOME="+s.dir, controller, "--history", s.dir)
	obj := &corev1.ConfigMap{ObjectMeta: s.Meta("a")}
	obj.Annotations = map[string]string{history.AnnotationEdit: "first"}
	s.Create(obj)
	s.Await(obj, func() error { return testbed.Contains(obj.Annotations[history.AnnotationReconciled], "first") })
	testbed.Equal(t, "the starts of the child", a.starts(), 1)
}
