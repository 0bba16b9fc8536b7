//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

const serverReplicas = 2

var (
	// code matches a block of Markdown, or a span within a line.
	code = regexp.MustCompile("(?s)```\\w*\n(.*?)```|`([^`]+)`")
	// The images are in the cluster already.
	imageCommands = regexp.MustCompile(`(?m)^(make image|docker) .*$`)
	chartArchive  = regexp.MustCompile(`signet-[\d.]+\.tgz`)
)

// codeIn returns the first code in a page that has some text.
func codeIn(t *testing.T, page, text string) string {
	t.Helper()
	content, err := os.ReadFile(page)
	testbed.Must(t, err)
	for _, match := range code.FindAllStringSubmatch(string(content), -1) {
		if found := match[1] + match[2]; strings.Contains(found, text) {
			return found
		}
	}
	t.Fatalf("no code in %s has %q", page, text)
	return ""
}

// commandsIn is codeIn, with an image in place of the page's, and the chart's folder in place of its archive.
func commandsIn(t *testing.T, page, text, image string) string {
	t.Helper()
	name, tag := splitImage(t, image)
	commands := imageCommands.ReplaceAllString(codeIn(t, page, text), "")
	// The pages of releases that had no archive name an image themselves.
	commands = strings.NewReplacer("registry.example.com/signet", name, "v0.1.0", tag).Replace(commands)
	return chartArchive.ReplaceAllLiteralString(commands,
		fmt.Sprintf("charts/signet --set image.repository=%s,image.tag=%s", name, tag))
}

func splitImage(t *testing.T, image string) (name, tag string) {
	t.Helper()
	colon := strings.LastIndex(image, ":")
	if colon <= strings.LastIndex(image, "/") {
		t.Fatalf("the image %s has no tag", image)
	}
	return image[:colon], image[colon+1:]
}

// runFromDocs runs the first commands in docs/install.md that have some text.
func runFromDocs(t *testing.T, text string) string {
	t.Helper()
	return run(t, "%s", commandsIn(t, testbed.Path("docs/install.md"), text, *serverImage))
}

func installWithHelm(t *testing.T) {
	t.Helper()
	uninstallAfterwards(t, uninstallWithHelm)
	runFromDocs(t, "helm install")
	awaitServer(t)
}

func uninstallWithHelm(t *testing.T) {
	runFromDocs(t, "helm uninstall signet")
	runFromDocs(t, "kubectl delete crd")
}

// uninstallAfterwards has the test end with an uninstall, after which the cluster must have no object that it lacks
// now.
func uninstallAfterwards(t *testing.T, removeServer func(*testing.T)) {
	t.Helper()
	before, err := inventory()
	testbed.Must(t, err)
	if before.HasAny("CustomResourceDefinition /rings.signet.dev", "Namespace /"+testbed.Namespace) {
		t.Fatal("Signet is installed on this cluster already, and the test would remove it")
	}
	t.Cleanup(func() {
		describeIfFailed(t, testbed.Namespace)
		runFromDocs(t, "kubectl delete rings")
		removeServer(t)
		await(t, func() error {
			after, err := inventory()
			if left := after.Difference(before); len(left) > 0 {
				return fmt.Errorf("the uninstall left %v", sets.List(left))
			}
			return err
		})
	})
}

// inventory returns every object of the cluster as "Kind namespace/name", but for Events, which expire.
func inventory() (sets.Set[string], error) {
	served, err := clientset.Discovery().ServerPreferredResources()
	if err != nil {
		return nil, err
	}
	objects := sets.New[string]()
	for _, group := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, served) {
		for _, resource := range group.APIResources {
			if resource.Kind == "Event" {
				continue
			}
			list := &metav1.PartialObjectMetadataList{}
			list.SetGroupVersionKind(schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind+"List"))
			if err := cluster.Client.List(context.Background(), list); err != nil {
				return nil, err
			}
			for _, item := range list.Items {
				objects.Insert(resource.Kind + " " + item.Namespace + "/" + item.Name)
			}
		}
	}
	return objects, nil
}

// awaitServer returns the server's Pods, once only those of its current template are left. None may have been
// restarted.
func awaitServer(t *testing.T) []corev1.Pod {
	t.Helper()
	pods := awaitRollout(t, testbed.Namespace, "signet-server", serverReplicas)
	for _, pod := range pods {
		testbed.Equal(t, "restarts of "+pod.Name, pod.Status.ContainerStatuses[0].RestartCount, 0)
	}
	return pods
}

// awaitRollout also waits for the old Pods to go. The Deployment must be the only one in its namespace.
func awaitRollout(t *testing.T, namespace, deployment string, replicas int) []corev1.Pod {
	t.Helper()
	run(t, "kubectl -n %s rollout status deployment/%s", namespace, deployment)
	var pods corev1.PodList
	await(t, func() error {
		testbed.Must(t, cluster.Client.List(t.Context(), &pods, client.InNamespace(namespace)))
		if len(pods.Items) != replicas {
			return fmt.Errorf("%s has %d Pods, want %d", namespace, len(pods.Items), replicas)
		}
		return nil
	})
	return pods.Items
}

func describeIfFailed(t *testing.T, namespace string) {
	if t.Failed() {
		// Whatever can be had helps, so errors are ignored.
		out, _ := shell(fmt.Sprintf(`set +e; kubectl signet check; kubectl -n %[1]s get pods
			kubectl -n %[1]s events --types=Warning | grep -v MissingClusterDNS | tail
			for pod in $(kubectl -n %[1]s get pods -o name); do
				echo "$pod:"; kubectl -n %[1]s logs "$pod" | grep -v '^{"at"' | tail
			done`, namespace))
		t.Log(out)
	}
}
