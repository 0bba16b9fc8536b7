package manifest

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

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
	documents, err := (&Reader{Stdin: strings.NewReader(content)}).Read([]string{"-"})
	if err != nil {
		return nil, err
	}
	return Rings(t.Context(), documents)
}

func TestEveryFormGivesTheSameDefaultedRing(t *testing.T) {
	crlf := strings.ReplaceAll(ringYAML, "\n", "\r\n")
	encode := func(e encoding.Encoding, text string) string {
		encoded, err := e.NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	for name, content := range map[string]string{
		"YAML":                 ringYAML,
		"CRLF":                 "---\r\n" + crlf + "---\r\n",
		"byte-order mark":      "\ufeff" + ringYAML,
		"joined files":         "\ufeff" + otherJSON + "\n---\n\ufeff" + ringYAML,
		"UTF-16LE":             encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), crlf),
		"UTF-16BE JSON":        encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), ringJSON),
		"UTF-16 with no mark":  encode(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), crlf),
		"UTF-32":               encode(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), ringYAML),
		"Latin-1 comment":      strings.Replace(ringYAML, "é", "\xe9", 1),
		"empty documents":      "# first\n---\n---\n# Source: chart\n" + ringYAML + "...\n---\n",
		"JSON stream":          otherJSON + ringJSON,
		"List":                 `{"apiVersion": "v1", "kind": "List", "items": [` + otherJSON + "," + ringJSON + "]}",
		"typed list":           `{"apiVersion": "signet.dev/v1alpha1", "kind": "RingList", "items": [` + strings.Replace(ringJSON, `"apiVersion": "signet.dev/v1alpha1", "kind": "Ring", `, "", 1) + "]}",
		"bare JSON list":       "[\n\t" + otherJSON + ",\n\t" + ringJSON + "\n]",
		"bare JSON lists":      `[{"apiVersion": "v1", "kind": "Other", "note": "\ud83d\ude00"}]` + "\n[" + ringJSON + "]",
		"bare YAML list":       "# items\n- " + otherJSON + "\n- " + strings.ReplaceAll(ringYAML, "\n", "\n  "),
		"lone CR":              strings.ReplaceAll(otherJSON+"\n---\n"+ringYAML, "\n", "\r"),
		"mark before ---":      "kind: Other\napiVersion: v1\n\ufeff---\n" + ringYAML,
		"directive":            "%YAML 1.1\n---\n" + ringYAML,
		"on the separator":     "--- " + otherJSON + "\n--- " + ringJSON,
		"a bad label nearby":   "{apiVersion: v1, kind: Secret, metadata: {name: a, labels: {a: 1}}}\n---\n" + ringYAML,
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
		if res := spec.Resources[0]; rings[0].Name != "shop" || rings[0].Status.Epoch != 0 || spec.Partitions != v1alpha1.DefaultPartitions ||
			spec.Members.Type != v1alpha1.MembersBuiltin || res.Resource != "configmaps" || res.Finalizer.Timeout.Duration != v1alpha1.DefaultFinalizerTimeout {
			t.Errorf("%s: read as %+v", name, rings[0].Ring)
		}
	}
}

func TestAMistakeIsNamed(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(ringYAML, from, to, 1) }
	for content, want := range map[string]string{
		"":                                             "it has nothing",
		otherJSON:                                      "only Namespace of v1",
		"some words":                                   "not a Kubernetes object",
		edit("kind: Ring\n", ""):                       "kind is not set",
		edit("v1alpha1", "v1"):                         "use kind Ring and apiVersion signet.dev/v1alpha1",
		edit("name: shop", "labels: {}"):               "metadata.name is not set",
		edit("shop", "shop\n  lables: {}"):             `unknown field "metadata.lables"`,
		edit("shop", "shop\n  labels: {a: 1}"):         "put quotes around",
		edit("shop", "shop.front"):                     "must be a DNS label",
		edit("shop", "{{ .Values.name }}"):             "Line 4 looks like a template",
		"```yaml\n" + ringYAML:                         "Line 1 is a Markdown fence",
		"// note\n" + ringJSON:                         "Line 1 is a comment",
		edit("kind: ", "kind:\u00a0"):                  "Line 2 has a no-break space",
		edit("finalizer", "Finalizer"):                 `unknown field "spec.resources[0].Finalizer"`,
		edit("{}", "{timeout: soon}"):                  "must be a positive duration",
		edit("configmaps", "events"):                   "this resource is refused",
		ringYAML + "  - resource: configmaps":          "Duplicate value",
		ringYAML + "    finalizer: {}":                 `duplicate field "spec.resources[0].finalizer"`,
		ringYAML + "  partitions: 2000":                "spec.partitions",
		ringYAML + "  members: {type: Leases}":         "namespace is required",
		ringYAML + "---\n" + edit("spec", "spek"):      `document 2: unknown field "spek"`,
		ringYAML + "---\n" + edit("  name", "\tn"):     "Line 13 is indented with a tab",
		ringYAML + "---\n" + edit("spec:", "spec"):     "yaml: line 15",
		"  kind: Other\n  apiVersion: v1\n" + ringYAML: "yaml: line",
		"[" + ringJSON + ", 1]":                        "an item that is not a Kubernetes object",
		"[" + ringJSON + `, {"a": 1}]`:                 "an item that is not a Kubernetes object",
		ringJSON[:len(ringJSON)-1] + ",,}":             "json: line 2",
		`{"kind": "Ring", ` + ringJSON[1:]:             `duplicate field "kind"`,
	} {
		if _, err := readRings(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q, for:\n%s", err, want, content)
		}
	}
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{
		"ring.yml": {Data: []byte(ringYAML)}, "README.md": {Data: []byte("words")}, "more/other.json": {Data: []byte(otherJSON)},
	}); err != nil {
		t.Fatal(err)
	}
	for recursive, want := range map[bool]int{false: 1, true: 2} {
		if documents, err := (&Reader{Recursive: recursive}).Read([]string{dir}); err != nil || len(documents) != want {
			t.Errorf("with Recursive %t: %d documents and %v, want %d", recursive, len(documents), err, want)
		}
	}
}

func TestAnErrorDoesNotQuoteTheDocument(t *testing.T) {
	const secret = `{"apiVersion": "v1", "stringData": {"password": "hunter2"}}`
	for _, content := range []string{secret, "[" + secret + "]"} {
		if _, err := readRings(t, content); err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "standard input") {
			t.Errorf("%s gives %v", content, err)
		}
	}
}
