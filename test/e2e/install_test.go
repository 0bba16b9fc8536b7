//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

func TestInstall(t *testing.T) {
	for name, install := range map[string]func(*testing.T){"helm": installWithHelm, "kustomize": installWithKustomize} {
		t.Run(name, func(t *testing.T) {
			install(t)
			testbed.Must(t, testbed.Contains(run(t, "kubectl get namespace signet-system --show-labels"),
				"pod-security.kubernetes.io/enforce=restricted"))

			// The quota keeps the example's Deployment from pulling an image.
			t.Cleanup(func() { run(t, "kubectl delete namespace shop") })
			run(t, "kubectl create namespace shop --save-config; kubectl -n shop create quota no-pods --hard=pods=0")
			printed := runFromDocs(t, "examples/shop/app.yaml")
			testbed.Must(t, testbed.Contains(printed, codeIn(t, testbed.Path("docs/install.md"), "KIND  ")))
			run(t, "kubectl signet check")

			const deployment = "kubectl -n shop get deployment storefront -o jsonpath='{.metadata.labels} " +
				"{.metadata.finalizers}'"
			testbed.Must(t, testbed.Contains(run(t, deployment), "shop.signet.dev/partition"))
			runFromDocs(t, "kubectl delete rings")
			testbed.Equal(t, "the labels and finalizers without the Ring", strings.TrimSpace(run(t, deployment)),
				`{"app":"storefront"}`)
		})
	}
}

// installWithKustomize writes the docs' overlay, on the checkout in place of a git URL.
func installWithKustomize(t *testing.T) {
	overlay := t.TempDir()
	base, err := filepath.Rel(overlay, testbed.Path("config/default"))
	testbed.Must(t, err)
	name, tag := splitImage(t, *serverImage)
	testbed.Must(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"),
		fmt.Appendf(nil, "resources: [%q]\nimages: [{name: localhost/signet, newName: %q, newTag: %q}]\n", base, name,
			tag), 0o600))
	uninstallAfterwards(t, func(t *testing.T) { run(t, "kubectl delete -k '%s' --ignore-not-found", overlay) })
	run(t, "kubectl apply -k '%s'", overlay)
	awaitServer(t)
}

func TestMirrorExample(t *testing.T) {
	installWithHelm(t)
	t.Cleanup(func() {
		describeIfFailed(t, "mirror-system")
		run(
			t,
			"kubectl delete --ignore-not-found namespace/mirror-system namespace/mirrored clusterrole/mirror "+
				"clusterrolebinding/mirror",
		)
	})
	run(t, `kubectl apply -f examples/mirror/rbac.yaml -f examples/mirror/ring.yaml
		sed 's|localhost/mirror:dev|%s|' examples/mirror/deployment.yaml | kubectl apply -f -`, *mirrorImage)
	awaitRollout(t, "mirror-system", "mirror", 3)
	run(t, `kubectl create namespace mirrored
		kubectl label namespace mirrored example.com/mirror=true
		kubectl -n mirrored create configmap colours --from-literal=sky=blue
		kubectl -n mirrored wait --for=create secret/colours --timeout=3m`)
	testbed.Equal(t, "the Secret's data",
		run(t, "kubectl -n mirrored get secret colours -o go-template='{{.data.sky | base64decode}}'"), "blue")
	awaitSuccess(t, "kubectl signet check")
}
