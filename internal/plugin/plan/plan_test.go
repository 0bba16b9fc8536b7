package plan

import (
	"strings"
	"testing"

	"github.com/signet-k8s/signet/internal/plugin/manifest"
)

func read(t *testing.T, content string) []manifest.Document {
	t.Helper()
	documents, err := (&manifest.Reader{Stdin: strings.NewReader(content)}).Read([]string{"-"})
	if err != nil {
		t.Fatal(err)
	}
	return documents
}

func planFiles(t *testing.T, spec string, objects ...string) (Ring, error) {
	t.Helper()
	documents := read(t, "{apiVersion: signet.dev/v1alpha1, kind: Ring, metadata: {name: r}, spec: {"+spec+"}}\n---\n"+strings.Join(objects, "\n---\n"))
	rings, err := manifest.Rings(t.Context(), documents)
	if err != nil {
		t.Fatal(err)
	}
	world, err := InFiles(documents, nil, "here", "signet-system")
	if err != nil {
		t.Fatal(err)
	}
	report, err := world.Plan(t.Context(), rings, 0)
	if err != nil {
		return Ring{}, err
	}
	return report.Rings[0], nil
}

func TestManifestsStandInForACluster(t *testing.T) {
	configMap := func(metadata string) string { return "{apiVersion: v1, kind: ConfigMap, metadata: {" + metadata + "}}" }
	const gateway = "{apiVersion: example.com/v1, kind: Gateway, metadata: {name: g}, spec: {zone: north}}"
	for name, c := range map[string]struct {
		spec         string
		objects      []string
		want         Counts
		key, warning string
	}{
		"a reference finds an owner that has no UID": {
			spec: "resources: [{resource: nodes}, {resource: configmaps, owners: [{resource: nodes}]}]",
			objects: []string{
				configMap("name: a, ownerReferences: [{apiVersion: v1, kind: Node, name: n1, uid: x}]"),
				configMap("name: b, ownerReferences: [{apiVersion: v1, kind: Node, name: n2, uid: z}]"),
				"{apiVersion: v1, kind: Node, metadata: {name: n1, namespace: ignored}}",
			},
			want: Counts{Objects: 3, InScope: 3, GainStamp: 3, OwnerMissing: 1}, key: "/Node//n1",
		},
		"an object given twice counts once, and excluded namespaces not at all": {
			spec:    "resources: [{resource: configmaps}]",
			objects: []string{configMap("name: a"), configMap("name: a, namespace: here"), configMap("name: a, namespace: signet-system")},
			want:    Counts{Objects: 2, InScope: 1, GainStamp: 1}, key: "/ConfigMap/here/a",
		},
		"a namespace that is not among the files": {
			spec:    "resources: [{resource: configmaps}], namespaceSelector: {matchLabels: {team: a}}",
			objects: []string{configMap("name: a"), configMap("name: b, namespace: there"), "{apiVersion: v1, kind: Namespace, metadata: {name: there, labels: {team: a}}}"},
			want:    Counts{Objects: 2, InScope: 1, GainStamp: 1}, key: "/ConfigMap/there/b", warning: "Namespace here is not among the files",
		},
		"generated names": {
			spec:    "resources: [{resource: configmaps, keyExpression: object.metadata.generateName}]",
			objects: []string{configMap("generateName: a-"), configMap("generateName: a-")},
			want:    Counts{Objects: 2, InScope: 2, GainStamp: 2}, key: "a-", warning: "stand-in names",
		},
		"a custom kind with a built-in one's name": {
			spec: "resources: [{group: serving.knative.dev, resource: services}]",
			objects: []string{
				"{apiVersion: v1, kind: Service, metadata: {name: a}}",
				"{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: b}}",
			},
			want: Counts{Objects: 1, InScope: 1, GainStamp: 1}, key: "serving.knative.dev/Service/here/b", warning: "add its CRD",
		},
		"an object that loses its owner and so moves": {
			spec: "resources: [{resource: nodes}, {resource: configmaps, owners: [{resource: nodes}], whenUnowned: Root}]",
			objects: []string{configMap("name: a, labels: {r.signet.dev/partition: '0', r.signet.dev/owner: x}, " +
				"ownerReferences: [{apiVersion: v1, kind: Node, name: n1, uid: x}]")},
			want: Counts{Objects: 1, InScope: 1, Move: 1, LoseOwner: 1}, key: "/ConfigMap/here/a",
		},
		"a kind with no CRD": {
			spec:    "resources: [{group: example.com, resource: gateways, version: v1, keyExpression: object.spec.zone}]",
			objects: []string{gateway},
			want:    Counts{Objects: 1, InScope: 1, GainStamp: 1}, key: "north", warning: "add its CRD",
		},
		"a kind with its CRD": {
			spec: "resources: [{group: example.com, resource: doors}]",
			objects: []string{gateway, "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: doors.example.com}, " +
				"spec: {group: example.com, scope: Cluster, names: {plural: doors, kind: Gateway}, versions: [{name: v1, served: true}]}}"},
			want: Counts{Objects: 1, InScope: 1, GainStamp: 1}, key: "example.com/Gateway//g",
		},
	} {
		got, err := planFiles(t, c.spec, c.objects...)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		warnings := strings.Join(got.Warnings, "\n")
		if got.Total != c.want || got.HeaviestKeys[0].Key != c.key || !strings.Contains(warnings, c.warning) || (c.warning == "") != (warnings == "") {
			t.Errorf("%s: got %+v, want %+v with the key %q and the warning %q", name, got, c.want, c.key, c.warning)
		}
	}
}

func TestProblemsWithNoCluster(t *testing.T) {
	const object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {version: 1.0}}}"
	for resource, want := range map[string]string{
		"resource: deploy":                          `did you mean group "apps", resource "deployments"?`,
		"resource: Ingress":                         `did you mean group "networking.k8s.io", resource "ingresses"?`,
		"group: example.com, resource: widgets":     "neither its CRD nor an object of it",
		"resource: pods, keyExpression: 'object.('": "does not compile",
		"resource: configmaps":                      "document 2: metadata",
	} {
		if _, err := planFiles(t, "resources: [{"+resource+"}]", object); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", resource, err, want)
		}
	}
}

func TestAnObjectThatNoClusterWouldTakeIsNotPassedOver(t *testing.T) {
	for object, want := range map[string]string{
		"{apiVersion: apps/v1, kind: deployment, metadata: {name: a}}":                  "use Deployment in apps/v1",
		"{apiVersion: v1, kind: Deployment, metadata: {name: a}}":                       "use Deployment in apps/v1",
		"{apiVersion: extensions/v1beta1, kind: Deployment, metadata: {name: a}}":       "use Deployment in apps/v1",
		"{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, namespace: Shop}}": `"Shop" cannot be a namespace's name`,
	} {
		if _, err := planFiles(t, "resources: [{group: apps, resource: deployments}]", object); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", object, err, want)
		}
	}
}

func TestARingHasToFitInWithAnEditBeforeIt(t *testing.T) {
	ring := func(metadata, resource string) string {
		return "---\n{apiVersion: signet.dev/v1alpha1, kind: Ring, metadata: {" + metadata + "}, spec: {partitions: 360, " +
			"members: {type: Named, label: shard, names: [a]}, resources: [{resource: " + resource + "}]}}\n"
	}
	for resource, conflicts := range map[string]bool{"secrets": true, "configmaps": false} {
		rings, err := manifest.Rings(t.Context(), read(t, ring("name: first", "secrets")+ring("name: second", resource)))
		if err != nil {
			t.Fatal(err)
		}
		world, err := InFiles(read(t, ring("name: first, uid: saved", "configmaps")), nil, "here", "signet-system")
		if err != nil {
			t.Fatal(err)
		}
		_, err = world.Plan(t.Context(), rings, 0)
		if (err != nil) != conflicts || (conflicts && !strings.Contains(err.Error(), "Ring first already claims this label")) {
			t.Errorf("a second Ring on %s, after the first goes from configmaps to secrets: %v", resource, err)
		}
	}
}
