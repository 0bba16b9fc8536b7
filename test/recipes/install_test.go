//go:build recipes

package recipes_test

import (
	"os"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/test/testbed"
)

// install is what a recipe's component makes of the controller's own chart.
type install struct {
	// rights has the ServiceAccounts, roles and bindings.
	rights []string
	// deployments has those that run the controller, and not its webhook.
	deployments []*appsv1.Deployment
}

func (s *site) renderInstall() (i install) {
	s.t.Helper()
	dir := s.t.TempDir()
	testbed.Must(s.t, os.CopyFS(filepath.Join(dir, "signet"), os.DirFS(s.example(""))))
	for name, text := range map[string]string{
		"stock.yaml": output(s.t, "helm", "template", s.name, filepath.Join(s.programsDir, "deploy/charts", s.name),
			"--namespace", s.name, "--no-hooks"),
		"kustomization.yaml": "resources: [stock.yaml]\ncomponents: [signet]\n",
	} {
		testbed.Must(s.t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	for manifest := range strings.SplitSeq(s.kubectl("", "kustomize", dir), "\n---\n") {
		var meta metav1.TypeMeta
		testbed.Must(s.t, yaml.Unmarshal([]byte(manifest), &meta))
		switch meta.Kind {
		case "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding":
			i.rights = append(i.rights, manifest)
		case "Deployment":
			s.kubectl(manifest, "create", "--dry-run=server", "-f", "-")
			deployment := &appsv1.Deployment{}
			testbed.Must(s.t, yaml.UnmarshalStrict([]byte(manifest), deployment))
			if deployment.Spec.Template.Spec.ServiceAccountName == s.name {
				i.deployments = append(i.deployments, deployment)
			}
		}
	}
	return i
}
