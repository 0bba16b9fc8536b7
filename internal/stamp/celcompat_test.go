package stamp

import (
	"strings"
	"testing"
)

// The keys are those that the second release gives, and it too fails where a problem is named.
func TestKeysDoNotDependOnTheVersionOfCEL(t *testing.T) {
	object := map[string]any{"metadata": map[string]any{"labels": map[string]any{"example.com/team": "blue", "tenant": "a"}}}
	for _, c := range []struct{ source, key, problem string }{
		{"object.metadata.labels.`example.com/team`", "blue", ""},

		{"object.metadata.labels[?'tenant'].orValue('none')", "a", ""},
		{"object.metadata.labels[?'absent'].or(object.metadata.labels[?'tenant']).orValue('none')", "a", ""},
		{"object.metadata.?annotations['absent'].orValue('none')", "none", ""},
		{"object.metadata.labels['absent'].orValue('none')", "", ""},
		{"object.metadata.labels['tenant'].orValue('none')", "", "no such overload"},
		{"object.metadata.labels['tenant'].or(optional.of('none'))", "", "no such overload"},

		{"lists.range(3).map(i, string(i)).join()", "012", ""},
		{"string(lists.range(-1).size())", "", "lists.range: size"},
		{"string(lists.range(1000001).size())", "", "lists.range: size"},
	} {
		t.Run(c.source, func(t *testing.T) {
			e, err := compileExpression(c.source, "")
			if err != nil {
				t.Fatal(err)
			}
			key, err := e.eval(object)
			if key != c.key || (err == nil) != (c.problem == "") || (err != nil && !strings.Contains(err.Error(), c.problem)) {
				t.Errorf("got %q and error %v, want %q and error %q", key, err, c.key, c.problem)
			}
		})
	}
}
