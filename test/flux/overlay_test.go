//go:build flux

package flux_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/test/testbed"
)

// overlay is what examples/flux/shards makes of a stock install.
type overlay struct {
	manifests   string
	deployments map[string]*appsv1.Deployment
	services    []*corev1.Service
	leases      []string
}

func (s *site) buildOverlay() overlay {
	s.t.Helper()
	dir := s.t.TempDir()
	testbed.Must(s.t, os.CopyFS(dir, os.DirFS(testbed.Path("examples/flux/shards"))))
	testbed.Must(s.t, os.WriteFile(filepath.Join(dir, "install/gotk-components.yaml"), []byte(s.stockInstall()), 0o600))
	return s.readOverlay(dir)
}

func (s *site) readOverlay(dir string) overlay {
	s.t.Helper()
	o := overlay{manifests: s.kubectl("", "kustomize", dir), deployments: map[string]*appsv1.Deployment{}}
	for manifest := range strings.SplitSeq(o.manifests, "\n---\n") {
		var meta metav1.PartialObjectMetadata
		testbed.Must(s.t, yaml.Unmarshal([]byte(manifest), &meta))
		switch meta.Kind {
		case "Deployment":
			deployment := &appsv1.Deployment{}
			testbed.Must(s.t, yaml.UnmarshalStrict([]byte(manifest), deployment))
			o.deployments[meta.Name] = deployment
		case "Lease":
			o.leases = append(o.leases, manifest)
		case "Service":
			service := &corev1.Service{}
			testbed.Must(s.t, yaml.UnmarshalStrict([]byte(manifest), service))
			o.services = append(o.services, service)
		}
	}
	return o
}

// applyLeases labels the shards' Leases, for a Ring that comes before Flux applies the overlay.
func (s *site) applyLeases() {
	s.t.Helper()
	s.kubectl(strings.Join(s.overlay.leases, "\n---\n"), "apply", "--server-side", "-f", "-")
}

// stockInstall puts the controllers' own manifests together as `flux install` does.
func (s *site) stockInstall() string {
	s.t.Helper()
	rest, err := os.ReadFile("testdata/install.yaml")
	testbed.Must(s.t, err)
	manifests := []string{string(rest)}
	for _, part := range []struct{ component, file string }{
		{"source-controller", "service.yaml"},
		{"source-controller", "deployment.yaml"},
		{"kustomize-controller", "deployment.yaml"},
		{"helm-controller", "deployment.yaml"},
	} {
		text, err := os.ReadFile(filepath.Join(fluxDir, "config", part.component, "manager", part.file))
		testbed.Must(s.t, err)
		obj := &unstructured.Unstructured{}
		testbed.Must(s.t, yaml.Unmarshal(text, obj))
		obj.SetNamespace(fluxNamespace)
		obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{"app.kubernetes.io/component": part.component}))
		if obj.GetKind() == "Deployment" {
			testbed.Must(s.t, unstructured.SetNestedField(obj.Object, part.component, "spec", "template", "spec",
				"serviceAccountName"))
		}
		text, err = yaml.Marshal(obj)
		testbed.Must(s.t, err)
		manifests = append(manifests, string(text))
	}
	return strings.Join(manifests, "---\n")
}

// flags returns a Deployment's arguments as the kubelet would pass them.
func (o overlay) flags(deployment string) []string {
	flags := slices.Clone(o.deployments[deployment].Spec.Template.Spec.Containers[0].Args)
	for i, flag := range flags {
		flags[i] = strings.ReplaceAll(flag, "$(RUNTIME_NAMESPACE)", fluxNamespace)
	}
	return flags
}

// hosts returns the DNS names of the Services that select a Deployment's Pods.
func (o overlay) hosts(deployment string) (hosts []string) {
	for _, service := range o.services {
		if labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(o.deployments[deployment].Spec.Template.Labels)) {
			hosts = append(hosts, service.Name+"."+service.Namespace+".svc.cluster.local.")
		}
	}
	return hosts
}
