package stamp

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/json"
)

const recordedObject = `{
	"kind": "Service",
	"metadata": {
		"name": "shop-42", "namespace": "prod", "creationTimestamp": "2024-02-28T12:00:00Z",
		"labels": {"example.com/team": "blue", "tenant": "a"}
	},
	"spec": {
		"replicas": 3, "ratio": 0.5, "paused": false, "nothing": null, "memory": "1.5Gi",
		"url": "https://example.com:8443/a b?k=1&k=2",
		"ports": [{"name": "http", "port": 80}, {"name": "https", "port": 443}]
	}
}`

type recordedKey struct{ source, result string }

// recordedKeys reads testdata/keys.txt, in which an indented result follows each expression.
func recordedKeys(t *testing.T) []recordedKey {
	t.Helper()
	text, err := os.ReadFile("testdata/keys.txt")
	if err != nil {
		t.Fatal(err)
	}
	var keys []recordedKey
	for line := range strings.SplitSeq(string(text), "\n") {
		switch {
		case line == "" || line[0] == '#':
		case line[0] == '\t':
			keys[len(keys)-1].result = line[1:]
		default:
			keys = append(keys, recordedKey{source: line})
		}
	}
	return keys
}

func resultOf(source string, object map[string]any) (string, error) {
	e, err := compileExpression(source, "")
	if err != nil {
		return "does not compile", err
	}
	key, err := e.eval(object)
	if err != nil {
		return "fails", err
	}
	return strconv.Quote(key), nil
}

// A dependency that changed one of these results would move objects, or change their owners, at an upgrade.
func TestExpressionsGiveTheRecordedKeys(t *testing.T) {
	var object map[string]any
	if err := json.Unmarshal([]byte(recordedObject), &object); err != nil {
		t.Fatal(err)
	}
	for _, recorded := range recordedKeys(t) {
		got, err := resultOf(recorded.source, object)
		if got != recorded.result {
			t.Errorf("%s: got %s (error: %v), want %s", recorded.source, got, err, recorded.result)
		}
	}
}

func TestEveryFunctionHasARecordedKey(t *testing.T) {
	env, err := celEnvironment()
	if err != nil {
		t.Fatal(err)
	}
	var sources strings.Builder
	for _, recorded := range recordedKeys(t) {
		sources.WriteString(recorded.source + "\n")
	}
	var names []string
	for name, function := range env.Functions() {
		if !function.IsDeclarationDisabled() {
			names = append(names, name)
		}
	}
	for _, macro := range env.Macros() {
		names = append(names, macro.Function())
	}
	// The other names are those of operators and of the functions that macros expand to.
	callable := regexp.MustCompile(`^[a-z][\w.]*$`)
	for _, name := range names {
		call := regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\(`)
		if callable.MatchString(name) && !call.MatchString(sources.String()) {
			t.Errorf("no expression in testdata/keys.txt calls %s", name)
		}
	}
}
