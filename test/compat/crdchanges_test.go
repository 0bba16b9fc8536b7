//go:build compat

package compat

import (
	"os"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

func TestTheCRDCheckTellsGrowthFromBreakage(t *testing.T) {
	t.Parallel()
	released, err := os.ReadFile("testdata/widgets.yaml")
	testbed.Must(t, err)
	const rules = "too small}]\n        properties:"
	withShape := func(shape, rule string) string {
		return `too small}, {rule: "` + rule + "\"}]\n        properties:\n          shape: " + shape
	}
	for _, c := range []struct{ name, from, to, want string }{
		{"field removed", "note:", "remark:", "v1.note: field removed"},
		{"field of an item removed", "{id:", "{key:", "v1.parts[*].id: field removed"},
		{"version removed", "name: v1", "name: v2", "v1: version removed"},
		{"version unserved", "served: true", "served: false", "no longer served"},
		{"enum value removed", "[red, blue]", "[red]", `enum value "blue" removed`},
		{"enum added", "nullable: true", "nullable: true, enum: [a]", "enum added"},
		{"column removed", "name: Size", "name: Big", "column Size"},
		{"column repointed", "jsonPath: .size", "jsonPath: .other", "column Size"},
		{"short name removed", "[wd]", "[]", "short name wd removed"},
		{"category removed", "[toys]", "[]", "category toys removed"},
		{"scope changed", "Cluster", "Namespaced", "scope or name changed"},
		{"status removed", "{status: {}}", "{}", "status subresource changed"},
		{"selectable field removed", "[{jsonPath: .color}]", "[]", "selectable field .color removed"},
		{"type changed", "size: {type: integer", "size: {type: number", "v1.size: type changed"},
		{"default changed", "default: 3", "default: 4", "default changed"},
		{"default removed", "default: 3, ", "", "default changed"},
		{"default added", "enum: [red", "default: red, enum: [red", "default changed"},
		{"newly required", "required: [size]", "required: [size, color]", "v1.color: newly required"},
		{"minimum raised", "minimum: 1", "minimum: 2", "minimum tightened"},
		{"maximum lowered", "maximum: 9", "maximum: 8", "maximum tightened"},
		{"maximum made exclusive", "maximum: 9", "maximum: 9, exclusiveMaximum: true", "schema changed"},
		{"minLength raised", "minLength: 1", "minLength: 2", "minLength tightened"},
		{"maxLength lowered", "maxLength: 63", "maxLength: 62", "maxLength tightened"},
		{"minItems raised", "minItems: 1", "minItems: 2", "minItems tightened"},
		{"maxItems lowered", "maxItems: 8", "maxItems: 7", "maxItems tightened"},
		{"minProperties raised", "minProperties: 1", "minProperties: 2", "minProperties tightened"},
		{"maxProperties lowered", "maxProperties: 4", "maxProperties: 3", "maxProperties tightened"},
		{"bound added", "nullable: true", "nullable: true, maxLength: 9", "maxLength tightened"},
		{"pattern changed", "a+", "aa+", "v1.labels[*]: pattern tightened"},
		{"format added", "nullable: true", "nullable: true, format: date", "format tightened"},
		{"null refused", "nullable: true", "nullable: false", "nullable tightened"},
		{"list type changed", "atomic", "set", "v1.parts: schema changed"},
		{"rule changed", "self.size > 1", "self.size > 2", "CEL rule"},
		{"rule loses an alternative", " || has(self.color)", "", "CEL rule"},
		{
			"rule added", "nullable: true", "nullable: true, x-kubernetes-validations: [{rule: self == oldSelf}]",
			"v1.note: CEL rule",
		},
		{"rule on an old field", rules, withShape("{type: string}", "!has(self.note) || self.size > 5"), "CEL rule"},
		{
			"rule on a new field with a default", rules,
			withShape("{type: string, default: a}", "!has(self.shape) || self.size > 5"), "CEL rule",
		},
		{
			"rule that only begins with a new field", rules,
			withShape("{type: string}", "!has(self.shape) || true ? self.size > 5 : true"), "CEL rule",
		},

		{"rule on a new field", rules, withShape("{type: string}", "!has(self.shape) || self.size > 5"), ""},
		{"rule gains an alternative", "self.size > 1", "self.size>1 || has(self.note)", ""},
		{"message changed", "too small", "not big enough", ""},
		{"field added", "{id:", "{more: {type: object, required: [a], properties: {a: {type: string}}}, id:", ""},
		{"version added", "versions:", "versions:\n  - {name: v2}", ""},
		{"enum value added", "[red, blue]", "[red, green, blue]", ""},
		{"column added", "[{name: Size", "[{name: Color}, {name: Size", ""},
		{"bounds loosened", "minimum: 1, maximum: 9", "maximum: 10", ""},
		{"no longer required", "required: [size]", "required: []", ""},
		{"description changed", "A note.", "Any text.", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			if n := strings.Count(string(released), c.from); n != 1 {
				t.Fatalf("the CRD has %q %d times, want once", c.from, n)
			}
			changes := compareCRDs(t, parseCRD(t, released),
				parseCRD(t, []byte(strings.Replace(string(released), c.from, c.to, 1))))
			if c.want == "" && len(changes) > 0 {
				t.Errorf("a compatible change was refused: %q", changes)
			}
			if c.want != "" && (len(changes) != 1 || !strings.Contains(changes[0], c.want)) {
				t.Errorf("got %q, want one change with %q", changes, c.want)
			}
		})
	}
}
