package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

const (
	ringYAML = `apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: shop # café
spec:
  resources:
  - resource: configmaps
    finalizer: {}
`
	ringJSON = `{"apiVersion": "signet.dev/v1alpha1", "kind": "Ring", "metadata": {"name": "shop"},
	"spec": {"resources": [{"resource": "configmaps", "finalizer": {}}]}}`
	otherJSON = `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}`
)

func readRings(t *testing.T, content string) ([]Ring, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "input.yaml")
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	documents, err := new(Reader).Read([]string{file})
	if err != nil {
		return nil, err
	}
	return Rings(t.Context(), documents)
}

func TestEveryFormGivesTheSameDefaultedRing(t *testing.T) {
	for name, content := range map[string]string{
		"YAML":            ringYAML,
		"empty documents": "# first\n---\n---\n# Source: chart\n" + ringYAML + "...\n---\n",
		"JSON stream":     otherJSON + ringJSON,
		"List":            `{"apiVersion": "v1", "kind": "List", "items": [` + otherJSON + "," + ringJSON + "]}",
		"typed list": `{"apiVersion": "signet.dev/v1alpha1", "kind": "RingList", "items": [` +
			strings.Replace(ringJSON, `"apiVersion": "signet.dev/v1alpha1", "kind": "Ring", `, "", 1) + "]}",
		"overridden merge":     strings.Replace(ringYAML, "- resource:", "- <<: {resource: pods}\n    resource:", 1),
		"null and status":      ringYAML + "  partitions:\nstatus: {epoch: 4}\n",
		"the later of a name":  strings.Replace(ringYAML, "configmaps", "pods", 1) + "---\n" + ringYAML,
		"a needless namespace": strings.Replace(ringYAML, "metadata:", "metadata:\n  namespace: shop", 1),
	} {
		rings, err := readRings(t, content)
		if err != nil || len(rings) != 1 {
			t.Errorf("%s: %d Rings, %v", name, len(rings), err)
			continue
		}
		spec := rings[0].Spec
		if res := spec.Resources[0]; rings[0].Name != "shop" || rings[0].Status.Epoch != 0 ||
			spec.Partitions != v1alpha1.DefaultPartitions ||
			spec.Members.Type != v1alpha1.MembersBuiltin || res.Resource != "configmaps" ||
			res.Finalizer.Timeout.Duration != v1alpha1.DefaultFinalizerTimeout {
			t.Errorf("%s: read as %+v", name, rings[0].Ring)
		}
	}
}

func TestAMistakeIsNamed(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(ringYAML, from, to, 1) }
	inList := func(item string) string {
		return "apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(item, "\n", "\n  ")
	}
	for content, want := range map[string]string{
		"":                                     "it has nothing",
		otherJSON:                              "only Namespace of v1",
		"some words":                           "not a Kubernetes object",
		edit("kind: Ring\n", ""):               "kind is not set",
		edit("v1alpha1", "v1"):                 "use kind Ring and apiVersion signet.dev/v1alpha1",
		edit("name: shop", "labels: {}"):       "metadata.name is not set",
		edit("shop", "shop\n  lables: {}"):     `unknown field "metadata.lables"`,
		edit("shop", "shop\n  labels: {a: 1}"): "put quotes around",
		inList(edit("shop", "shop\n  labels: {a: 1}")): "put quotes around",
		edit("shop", "shop.front"):                     "must be a DNS label",
		edit("finalizer", "Finalizer"):                 `unknown field "spec.resources[0].Finalizer"`,
		edit("{}", "{timeout: soon}"):                  "must be a positive duration",
		edit("configmaps", "events"):                   "this resource is refused",
		ringYAML + "  - resource: configmaps":          "Duplicate value",
		ringYAML + "  partitions: 2000":                "spec.partitions",
		ringYAML + "  members: {type: Leases}":         "namespace is required",
		ringYAML + "---\n" + edit("spec", "spek"):      `document 2: unknown field "spek"`,
	} {
		if _, err := readRings(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q, for:\n%s", err, want, content)
		}
	}
}
