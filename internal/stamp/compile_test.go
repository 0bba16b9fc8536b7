package stamp_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
)

func TestCompileNamesTheFieldAndTheCause(t *testing.T) {
	for spec, message := range map[string]string{
		`resources: [{resource: ` +
			`missings}]`: `spec.resources[0].resource: Not found: "missings": not served`,
		`resources: [{resource: ` +
			`events}]`: "spec.resources[0].resource: Invalid value: \"events\": this resource is refused",
		`resources: [{resource: pods, keyExpression: ` +
			`"object."}]`: "spec.resources[0].keyExpression: Invalid value: \"object.\": does not compile: 1:8",
		`resources: [{resource: pods, keyExpression: ` +
			`"1 + 1"}]`: "must yield a string, not int",
		`resources: [{resource: pods, keyExpression: "object.spec.nodeName"}]`:      "needs a version",
		`resources: [{resource: pods, keyExpression: "[object][0].metadata.name"}]`: "needs a version",
		`resources: [{resource: pods, finalizer: {name: ` +
			`cleanup}}]`: "spec.resources[0].finalizer.name",
		`resources: [{resource: as}, {resource: bs, owners: [{resource: as}], whenUnowned: ` +
			`Share}]`: "spec.resources[1].whenUnowned: Invalid value: \"Share\": is only for members.type Leases",
		`{resources: [{resource: pods}], objectSelector: {matchExpressions: [{key: a, operator: ` +
			`Near}]}}`: "spec.objectSelector",
		`{resources: [{resource: pods}], objectSelector: {matchLabels: ` +
			`{r.signet.dev/partition: "1"}}}`: "a label that this Ring stamps",
	} {
		if _, problems := tryCompile(t, spec); len(problems) != 1 || !strings.Contains(problems[0].Error(), message) {
			t.Errorf("%s\n got %v\nwant %s", spec, problems, message)
		}
	}
}

func TestCompilePutsOwnersFirst(t *testing.T) {
	c := newCluster(
		t, `resources: [{resource: cs, owners: [{resource: bs}]}, {resource: bs, owners: [{resource: as}]}, {resource: as}]`,
	)
	want(t, "the order", c.Resources[0].Kind+c.Resources[1].Kind+c.Resources[2].Kind, "ABC")
}

func TestKeyExpressions(t *testing.T) {
	const fallback = "test.example/App/ns/a"
	for _, c := range []struct{ expression, key, warning string }{
		{"object.metadata.namespace", "ns", ""},
		{"object['metadata'].labels['tenant'].upperAscii()", "T1", ""},
		{"object.?spec.?team", "blue", ""},
		{"string(object.spec.size)", "3", ""},

		{"object.metadata.labels['absent']", fallback, ""},
		{"object.metadata.labels[?'absent']", fallback, ""},
		{"object.metadata.ownerReferences[0].name", fallback, ""},
		{"object.spec.nothing", fallback, ""},
		{"''", fallback, ""},

		{"object.status.phase", fallback, ""},
		{"object.metadata.uid", fallback, ""},
		{"object.metadata.resourceVersion", fallback, ""},
		{"object.metadata.labels['other.signet.dev/partition']", fallback, ""},
		{"object.metadata.annotations['signet.dev/created-by']", fallback, ""},

		{"object.spec.size", fallback, "yields int, not a string"},
		{"string(1 / (object.spec.size - 3))", fallback, "division by zero"},
		{"string(lists.range(500).map(a, lists.range(500).map(b, a + b)).size())", fallback, "cost limit"},
	} {
		t.Run(c.expression, func(t *testing.T) {
			cluster := newCluster(
				t, fmt.Sprintf(`resources: [{group: test.example, resource: apps, version: v1, keyExpression: %q}]`, c.expression),
			)
			obj := cluster.object("apps",
				`{name: a, uid: u, resourceVersion: "1", labels: {tenant: t1, other.signet.dev/partition: "5"}, annotations: `+
					`{signet.dev/created-by: bob}}`)
			obj.Body = map[string]any{
				"spec": map[string]any{"team": "blue", "size": int64(3), "nothing": nil}, "status": map[string]any{"phase": "Up"},
			}
			warnings := strings.Join(cluster.admit(obj), "\n")
			want(t, "the partition", obj.Labels[partitionLabel], partitionOf(c.key))
			if (warnings == "") != (c.warning == "") || !strings.Contains(warnings, c.warning) {
				t.Errorf("the warnings are %q, want %q", warnings, c.warning)
			}
		})
	}
}

func TestServerRights(t *testing.T) {
	c := newCluster(t, familyRing+"members: {type: Builtin}")
	rights := map[string]stamp.Right{}
	for _, right := range c.ServerRights() {
		rights[right.Resource] = right
	}
	want(t, "the verbs on the root", fmt.Sprint(rights["apps"].Verbs), "[get list watch patch]")
	for _, below := range []string{"parts", "bits"} {
		want(t, "the verbs on "+below, fmt.Sprint(rights[below].Verbs), "[get list watch patch delete]")
	}
}

func TestADeletedRingNeedsNoNewRightOnStatus(t *testing.T) {
	for resource, isOptional := range map[string]bool{"pods": true, "services": false} {
		ring := &v1alpha1.Ring{
			ObjectMeta: metav1.ObjectMeta{Name: "r", DeletionTimestamp: new(metav1.Now())},
			Spec:       v1alpha1.RingSpec{Partitions: 360, Resources: []v1alpha1.Resource{{Resource: resource}}},
			Status:     v1alpha1.RingStatus{Resources: []v1alpha1.ResourceStatus{{Resource: resource}}},
		}
		ring.Spec.Members.Type = v1alpha1.MembersBuiltin
		rules, _ := stamp.Compile(ring, "", func(name schema.GroupResource, _ string) (stamp.Mapping, error) {
			return stamp.Mapping{GroupVersionResource: name.WithVersion("v1"), HasStatus: true}, nil
		})
		status := rules.ServerRights()[1]
		want(t, "the second right on "+resource, status.Subresource, "status")
		want(t, "whether it is optional", status.Optional, isOptional)
	}
}

func TestRootless(t *testing.T) {
	const nested = "resources: [{resource: apps}, {resource: parts, owners: [{resource: parts}%s]%s}]"
	for spec, count := range map[string]int{
		fmt.Sprintf(nested, "", ""):                    1,
		fmt.Sprintf(nested, ", {resource: apps}", ""):  0,
		fmt.Sprintf(nested, "", ", whenUnowned: Root"): 0,
	} {
		want(t, spec, len(newCluster(t, spec).Rootless()), count)
	}
}
