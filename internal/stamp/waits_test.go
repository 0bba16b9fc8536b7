package stamp_test

import (
	"fmt"
	"strings"
	"testing"
)

const namedMembers = "\nmembers: {type: Named, label: shard, names: [a]}"

func TestWaitsThatCannotWorkAreRefused(t *testing.T) {
	for _, c := range []struct{ spec, message string }{
		{
			`resources: [{resource: as, busyExpression: "true"}]`,
			"spec.resources[0].busyExpression: Forbidden: is only for members.type Named",
		},
		{`resources: [{resource: as, controller: a}]`, "spec.resources[0].controller: Forbidden"},
		{`resources: [{resource: as, readyExpression: "true"}]`, "spec.resources[0].readyExpression: Forbidden"},
		{
			`resources: [{resource: as, moveAfter: [{resource: bs}]}, {resource: bs}]`, "spec.resources[0].moveAfter: Forbidden",
		},
		{`{resources: [{resource: as}], members: {type: Builtin, moveTimeout: 1m}}`, "spec.members.moveTimeout: Forbidden"},
		{
			`{resources: [{resource: as}], members: {type: Leases, liveness: {namespace: x}}}`,
			"spec.members.liveness: Forbidden",
		},
		{`resources: [{resource: as, busyExpression: "'yes'"}]` + namedMembers, "must yield a bool, not string"},
		{`resources: [{resource: as, busyExpression: "shard == 'a'"}]` + namedMembers, "undeclared reference to 'shard'"},
		{
			`resources: [{resource: as, moveAfter: [{resource: bs}]}]` + namedMembers,
			`moveAfter[0]: Invalid value: "bs": must also be a resource`,
		},
		{`resources: [{resource: as, moveAfter: [{resource: as}]}]` + namedMembers, "forms a cycle"},
		{
			`resources: [{resource: as, moveAfter: [{resource: bs}]}, {resource: bs, moveAfter: [{resource: as}]}]` +
				namedMembers, "[1].moveAfter[0]",
		},
		{
			`resources: [{resource: as, moveAfter: [{resource: bs}]}, {resource: bs, owners: [{resource: as}]}]` + namedMembers,
			"forms a cycle",
		},
		{
			`resources: [{resource: as}, {resource: bs, owners: [{resource: as}], moveAfter: [{resource: as}]}]` + namedMembers,
			"moves with its owner",
		},
	} {
		if _, problems := tryCompile(t, c.spec); len(problems) != 1 || !strings.Contains(problems[0].Error(), c.message) {
			t.Errorf("%s\n got %v\nwant %s", c.spec, problems, c.message)
		}
	}
}

func TestAnExpressionThatFailsMakesAMoveWait(t *testing.T) {
	for _, c := range []struct {
		expression         string
		busy, ready, fails bool
	}{
		{"object.status.phase == 'Up'", true, true, false},
		{"object.status.phase == 'Down'", false, false, false},
		{"object.status.observedGeneration < object.metadata.generation", true, true, false},
		{"object.status.conditions.exists(c, c.type == 'Reconciling')", false, false, false},
		{"object.status.?paused", false, false, false},
		{"object.status.phase", true, false, true},
		{"1 / (object.status.observedGeneration - 1) > 0", true, false, true},
	} {
		cluster := newCluster(t, fmt.Sprintf(`resources: [{resource: as, busyExpression: %[1]q, readyExpression: %[1]q}]`,
			c.expression)+namedMembers)
		obj := cluster.object("as", `{name: a}`)
		obj.Body = map[string]any{
			"metadata": map[string]any{"generation": int64(2)},
			"status":   map[string]any{"phase": "Up", "observedGeneration": int64(1)},
		}
		busy, busyErr := obj.Busy()
		ready, readyErr := obj.ReadyOn("a")
		if busy != c.busy || ready != c.ready || (busyErr != nil) != c.fails || (readyErr != nil) != c.fails {
			t.Errorf("%s: busy is %t, %v, and ready %t, %v", c.expression, busy, busyErr, ready, readyErr)
		}
	}
}
