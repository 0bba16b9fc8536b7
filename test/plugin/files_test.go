package plugin_test

import (
	endian "encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"

	"github.com/signet-k8s/signet/test/testbed"
)

const (
	password   = "hunter2"
	secretRing = "{apiVersion: signet.dev/v1alpha1, kind: Ring, metadata: {name: files}, spec: {resources: [{resource: " +
		"secrets}]}}"
)

func secretYAML(name string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata:\n  name: " + name + " # café\nstringData:\n  password: " +
		password + "\n"
}

func secretJSON(name string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": %q}, "stringData": {"password": %q}}`,
		name, password)
}

func list(kind string, items ...string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": %q, "items": [%s]}`, kind, strings.Join(items, ", "))
}

func inUTF16(order endian.AppendByteOrder, text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

// reading is what kubectl apply and the plugin should both make of some input: a number of Secrets, or a refusal.
type reading struct {
	secrets int
	// refusal is a part of the plugin's message.
	refusal string
}

// check gives the same path to both programs.
func (want reading) check(t *testing.T, stdin, path string, flags ...string) {
	t.Helper()
	applied, err := cluster.Kubectl(t.Context(), stdin,
		append([]string{"apply", "--dry-run=server", "-o", "name", "-f", path}, flags...)...)
	if (err != nil) != (want.refusal != "") || (err == nil && strings.Count(applied, "secret/") != want.secrets) {
		t.Errorf("kubectl gives %q and %v, want %+v", applied, err, want)
	}

	offline := user{t: t, kubeconfig: writeFile(t, ""), stdin: stdin}
	args := append([]string{"-f", writeFile(t, secretRing), "--objects", path}, flags...)
	if want.refusal == "" {
		testbed.Equal(t, "Secrets", offline.plan(args...).Total.Objects, want.secrets)
		return
	}
	refused := offline.run(append([]string{"plan"}, args...)...).want(1, want.refusal)
	if strings.Contains(refused.stdout+refused.stderr, password) {
		t.Errorf("the error quotes the Secret: %s", refused.stderr)
	}
}

func TestAFileIsReadAsKubectlReadsIt(t *testing.T) {
	t.Parallel()
	const mark = "\ufeff"
	a, b := secretJSON("a"), secretJSON("b")
	two := secretYAML("a") + "---\n" + secretYAML("b")
	crlf := strings.ReplaceAll(two, "\n", "\r\n")
	second := func(from, to string) string {
		return secretYAML("a") + "---\n" + strings.Replace(secretYAML("b"), from, to, 1)
	}
	aliases := "a0: &a0 [" + password + "]\n"
	for i := range 30 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for name, c := range map[string]struct {
		content string
		secrets int
		refusal string
	}{
		"YAML":                {content: two, secrets: 2},
		"CRLF":                {content: "---\r\n" + crlf + "---\r\n", secrets: 2},
		"byte-order mark":     {content: mark + two, secrets: 2},
		"mark before JSON":    {content: mark + a + b, secrets: 2},
		"joined marked files": {content: mark + secretYAML("a") + "---\n" + mark + secretYAML("b"), secrets: 2},
		"UTF-16LE":            {content: inUTF16(endian.LittleEndian, mark+crlf), secrets: 2},
		"UTF-16BE JSON":       {content: inUTF16(endian.BigEndian, mark+a), secrets: 1},
		"Latin-1 comment":     {content: strings.ReplaceAll(two, "é", "\xe9"), secrets: 2},
		"empty documents":     {content: "# first\n---\n---\n# Source: chart\n" + two + "...\n---\n", secrets: 2},
		"JSON stream":         {content: a + "\n" + b, secrets: 2},
		"List":                {content: list("List", a, b), secrets: 2},
		"typed list":          {content: list("SecretList", `{"metadata": {"name": "a"}}`), secrets: 1},
		"repeated key":        {content: second("kind: Secret", "kind: Pod\nkind: Secret"), secrets: 2},
		"lone CR":             {content: strings.ReplaceAll(two, "\n", "\r"), secrets: 1},

		"UTF-16 with no mark": {content: inUTF16(endian.LittleEndian, two), refusal: "1: control characters are not allowed"},
		"UTF-32":              {content: "\xff\xfe\x00\x00a\x00\x00\x00", refusal: "1: control characters are not allowed"},
		"bare list":           {content: "[" + a + "]", refusal: "1: this is a bare list"},
		"words":               {content: password, refusal: "1: this is not a Kubernetes object"},
		"on the separator":    {content: "--- " + a, refusal: "1: only a comment may follow ---"},
		"no kind":             {content: second("kind: Secret\n", ""), refusal: "2: kind is not set"},
		"no apiVersion":       {content: second("apiVersion: v1\n", ""), refusal: "2: apiVersion is not set"},
		"tab":                 {content: second("  name", "\tname"), refusal: "2: line 4 of the document: found character"},
		"unquoted label": {
			content: second("metadata:", "metadata:\n  labels: {a: 1}"), refusal: "2: metadata.labels: put quotes",
		},
		"labels as text": {
			content: second("metadata:", "metadata:\n  labels: "+password), refusal: "2: metadata.labels has the wrong type",
		},
		"value with a star": {content: second(password, "*"+password), refusal: "2: an alias has no anchor"},
		"wrong tag":         {content: second(password, "!!int "+password), refusal: "2: this is not a Kubernetes object"},
		"null key":          {content: second("password:", "~:"), refusal: "2: this is not a Kubernetes object"},
		"template":          {content: second(password, "{{ "+password+" }}"), refusal: "2: a key is not text"},
		"broken JSON":       {content: strings.Replace(a, "}}", "},,}", 1), refusal: "1: invalid JSON at byte"},
		"cut JSON":          {content: a + b + a[:len(a)-1], refusal: "3: invalid or incomplete JSON"},
		"item with no kind": {
			content: list("List", a, strings.Replace(b, `"kind"`, `"kid"`, 1)), refusal: "1: this list has an item",
		},
		"List in a List":    {content: list("List", a, list("List", b)), refusal: "1: this list has an item"},
		"item that is text": {content: list("List", a, `"`+password+`"`), refusal: "1: this is not a Kubernetes object"},
		"too many aliases":  {content: aliases, refusal: "1: document contains excessive aliasing"},
		"too deep":          {content: "a: " + strings.Repeat("[", 10001), refusal: "1: exceeded max depth of 10000"},
	} {
		t.Run(name, func(t *testing.T) {
			for path, source := range map[string]string{writeFile(t, c.content): "file", "-": "standard input"} {
				want := reading{secrets: c.secrets}
				if c.refusal != "" {
					want.refusal = source + ", document " + c.refusal
				}
				want.check(t, c.content, path)
			}
		})
	}
}

func TestPathsAreFollowedAsKubectlFollowsThem(t *testing.T) {
	t.Parallel()
	files := fstest.MapFS{}
	for name, content := range map[string]string{
		"app/a.yml":                  secretYAML("a"),
		"app/b.json":                 secretJSON("b"),
		"app/README.md":              "words",
		"app/more/c.yaml":            secretYAML("c"),
		"notes/README.md":            "words",
		"broken/a.yaml":              secretYAML("a"),
		"broken/b.yaml":              "stringData: {password: " + password + "}",
		"untyped/kustomization.yaml": "resources: []",
		"typed/kustomization.yaml":   "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization",
	} {
		files[name] = &fstest.MapFile{Data: []byte(content)}
	}
	dir := t.TempDir()
	testbed.Must(t, os.CopyFS(dir, files))
	testbed.Must(t, os.Symlink("app", filepath.Join(dir, "link")))
	for path, want := range map[string]reading{
		"app":       {secrets: 2},
		"app/*.yml": {secrets: 1},
		"link/":     {secrets: 2},
		"link":      {refusal: "end its name with a slash"},
		"absent":    {refusal: "does not exist"},
		"notes":     {refusal: "recognized file extensions are"},
		"broken":    {refusal: "b.yaml, document 1: kind is not set"},
		"untyped":   {refusal: "give the folder with -k"},
		"typed":     {refusal: "give the folder with -k"},
	} {
		t.Run(path, func(t *testing.T) { want.check(t, "", dir+"/"+path) })
	}
	reading{secrets: 3}.check(t, "", filepath.Join(dir, "app"), "-R")

	web := httptest.NewServer(http.FileServerFS(files))
	defer web.Close()
	reading{secrets: 1}.check(t, "", web.URL+"/app/a.yml")
	reading{refusal: "404"}.check(t, "", web.URL+"/absent.yaml")
	reading{refusal: web.URL + "/broken/b.yaml, document 1: kind is not set"}.check(t, "", web.URL+"/broken/b.yaml")
}

func TestOnePipeHoldsTheRingAndTheObjects(t *testing.T) {
	t.Parallel()
	offline := user{t: t, kubeconfig: writeFile(t, ""), stdin: secretYAML("a") + "---\n" + secretRing}
	testbed.Equal(t, "Secrets", offline.plan("-f", "-", "--objects", "-").Total.Objects, 1)
}

func TestAFailedKustomizationIsNotQuoted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	kustomization := "secretGenerator: [{name: a, literals: [" + password + "]}]"
	testbed.Must(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(kustomization), 0o600))
	refused := user{t: t, kubeconfig: writeFile(t, "")}.run("plan", "-k", dir).want(1, "kubectl kustomize "+dir)
	if strings.Contains(refused.stderr, password) {
		t.Errorf("the error quotes the Secret: %s", refused.stderr)
	}
}
