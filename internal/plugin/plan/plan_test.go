package plan

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/plugin/manifest"
)

func read(t *testing.T, content string) []manifest.Document {
	t.Helper()
	const file = "input.yaml"
	t.Chdir(t.TempDir())
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	documents, err := new(manifest.Reader).Read([]string{file})
	if err != nil {
		t.Fatal(err)
	}
	return documents
}

func planFiles(t *testing.T, spec string, objects ...string) (Ring, error) {
	t.Helper()
	documents := read(t, "{apiVersion: signet.dev/v1alpha1, kind: Ring, metadata: {name: r}, spec: {"+spec+"}}\n---\n"+
		strings.Join(objects, "\n---\n"))
	rings, err := manifest.Rings(t.Context(), documents)
	if err != nil {
		t.Fatal(err)
	}
	planner, err := ForFiles(documents, nil, "here", "signet-system")
	if err != nil {
		t.Fatal(err)
	}
	report, err := planner.Plan(t.Context(), rings, 0)
	if err != nil {
		return Ring{}, err
	}
	return report.Rings[0], nil
}

func TestPlanFromFiles(t *testing.T) {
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
			spec: "resources: [{resource: configmaps}]",
			objects: []string{
				configMap("name: a"), configMap("name: a, namespace: here"), configMap("name: a, namespace: signet-system"),
			},
			want: Counts{Objects: 2, InScope: 1, GainStamp: 1}, key: "/ConfigMap/here/a",
		},
		"a namespace that is not among the files": {
			spec: "resources: [{resource: configmaps}], namespaceSelector: {matchLabels: {team: a}}",
			objects: []string{
				configMap("name: a"), configMap("name: b, namespace: there"),
				"{apiVersion: v1, kind: Namespace, metadata: {name: there, labels: {team: a}}}",
			},
			want: Counts{Objects: 2, InScope: 1, GainStamp: 1}, key: "/ConfigMap/there/b",
			warning: "Namespace here is not among the files",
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
			want: Counts{Objects: 1, InScope: 1, GainStamp: 1}, key: "serving.knative.dev/Service/here/b",
			warning: "add its CRD",
		},
		"an object that loses its owner and so moves": {
			spec: "resources: [{resource: nodes}, {resource: configmaps, owners: [{resource: nodes}], whenUnowned: Root}]",
			objects: []string{configMap("name: a, labels: {r.signet.dev/partition: '0', r.signet.dev/owner: x}, " +
				"ownerReferences: [{apiVersion: v1, kind: Node, name: n1, uid: x}]")},
			want: Counts{Objects: 1, InScope: 1, Move: 1, LoseOwner: 1}, key: "/ConfigMap/here/a",
		},
		"unowned objects are shared unless hidden": {
			spec: "members: {type: Leases, namespace: here}, resources: [{resource: nodes}, {resource: configmaps, owners: " +
				"[{resource: nodes}], whenUnowned: Share}, " +
				"{resource: secrets, owners: [{resource: nodes}]}, {resource: services, owners: [{resource: nodes}], " +
				"whenUnowned: Hide}]",
			objects: []string{
				"{apiVersion: v1, kind: Service, metadata: {name: hidden}}",
				configMap("name: input"),
				configMap("name: owned, ownerReferences: [{apiVersion: v1, kind: Node, name: n1, uid: x}]"),
				"{apiVersion: v1, kind: Secret, metadata: {name: ignored}}", "{apiVersion: v1, kind: Node, metadata: {name: n1}}",
			},
			want: Counts{Objects: 5, InScope: 2, GainStamp: 2, Shared: 2}, key: "/Node//n1",
		},
		"a kind with no CRD": {
			spec:    "resources: [{group: example.com, resource: gateways, version: v1, keyExpression: object.spec.zone}]",
			objects: []string{gateway},
			want:    Counts{Objects: 1, InScope: 1, GainStamp: 1}, key: "north", warning: "add its CRD",
		},
		"a version that no object is written in": {
			spec:    "resources: [{group: example.com, resource: gateways, version: v2, keyExpression: object.spec.zone}]",
			objects: []string{gateway},
			want:    Counts{Objects: 1, InScope: 1, GainStamp: 1}, key: "north", warning: "written in v1",
		},
		"a resource that the files say nothing of": {
			spec:    "resources: [{resource: configmaps}, {group: example.org, resource: gateways}]",
			objects: []string{configMap("name: a"), gateway},
			want:    Counts{Objects: 1, InScope: 1, GainStamp: 1}, key: "/ConfigMap/here/a",
			warning: "neither its CRD nor an object of it, so its spelling is unchecked. Did you mean gateways.example.com?",
		},
		"a kind that only a reference names": {
			spec: "resources: [{group: example.com, resource: gateways}, {resource: configmaps, owners: [{group: " +
				"example.com, resource: gateways}], whenUnowned: Root}]",
			objects: []string{
				configMap("name: a"),
				configMap("name: b, ownerReferences: [{apiVersion: example.com/v1, kind: Gateway, name: g, uid: x}]"),
			},
			want: Counts{Objects: 2, InScope: 2, GainStamp: 2, OwnerMissing: 1}, key: "/ConfigMap/here/a",
			warning: "add its CRD",
		},
		"a built-in version that is no longer served": {
			spec: "resources: [{group: batch, resource: cronjobs}]",
			objects: []string{
				"{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: old}}",
				"{apiVersion: batch/v1, kind: CronJob, metadata: {name: new}}",
			},
			want: Counts{Objects: 1, InScope: 1, GainStamp: 1}, key: "batch/CronJob/here/new",
			warning: "1 object of cronjobs.batch that a cluster would refuse (input.yaml, document 2): version v1beta1 is not " +
				"served, only v1",
		},
		"a removed version whose type does not say so": {
			spec: "resources: [{group: node.k8s.io, resource: runtimeclasses}]",
			objects: []string{
				"{apiVersion: node.k8s.io/v1alpha1, kind: RuntimeClass, metadata: {name: old}}",
				"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: new}}",
			},
			want: Counts{Objects: 1, InScope: 1, GainStamp: 1}, key: "node.k8s.io/RuntimeClass//new",
			warning: "version v1alpha1 is not served",
		},
		"a version that its CRD does not serve": {
			spec: "resources: [{group: example.com, resource: gateways}]",
			objects: []string{gateway, "{apiVersion: example.com/v2, kind: Gateway, metadata: {name: new}}",
				"{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gateways.example.com}, " +
					"spec: {group: example.com, names: {plural: gateways, kind: Gateway}, versions: [{name: v1, served: false}, " +
					"{name: v2, served: true}]}}"},
			want: Counts{Objects: 1, InScope: 1, GainStamp: 1}, key: "example.com/Gateway/here/new",
			warning: "version v1 is not served, only v2",
		},
		"a kind with its CRD": {
			spec: "resources: [{group: example.com, resource: doors}]",
			objects: []string{gateway,
				"{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: doors.example.com}, " +
					"spec: {group: example.com, scope: Cluster, names: {plural: doors, kind: Gateway}, versions: [{name: v1, " +
					"served: " +
					"true}]}}"},
			want: Counts{Objects: 1, InScope: 1, GainStamp: 1}, key: "example.com/Gateway//g",
		},
	} {
		got, err := planFiles(t, c.spec, c.objects...)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		warnings := strings.Join(got.Warnings, "\n")
		if got.Total != c.want || got.HeaviestKeys[0].Key != c.key || !strings.Contains(warnings, c.warning) ||
			(c.warning == "") != (warnings == "") {
			t.Errorf("%s: got %+v, want %+v with the key %q and the warning %q", name, got, c.want, c.key, c.warning)
		}
	}
}

func TestProblemsWithNoCluster(t *testing.T) {
	const object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, lables: {}}}"
	for resource, want := range map[string]string{
		"resource: deploy":                                   `did you mean group "apps", resource "deployments"?`,
		"resource: Ingress":                                  `did you mean group "networking.k8s.io", resource "ingresses"?`,
		"group: example.com, resource: Widget":               "lower-case plural",
		"resource: widgets":                                  "it is not built in",
		"group: networking.k8s.io, resource: widgets":        "it is not built in",
		"group: batch, resource: cronjobs, version: v1beta1": "version v1beta1 is not served",
		"resource: pods, keyExpression: 'object.('":          "does not compile",
		"resource: configmaps":                               `document 2: unknown field "metadata.lables"`,
	} {
		if _, err := planFiles(t, "resources: [{"+resource+"}]", object); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", resource, err, want)
		}
	}
}

func TestAnInvalidObjectIsAnError(t *testing.T) {
	for object, want := range map[string]string{
		"{apiVersion: apps/v1, kind: deployment, metadata: {name: a}}":            "use Deployment in apps/v1",
		"{apiVersion: v1, kind: Deployment, metadata: {name: a}}":                 "use Deployment in apps/v1",
		"{apiVersion: extensions/v1beta1, kind: Deployment, metadata: {name: a}}": "use Deployment in apps/v1",
		"{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, " +
			"namespace: Shop}}": `"Shop" cannot be a namespace's name`,
	} {
		if _, err := planFiles(t, "resources: [{group: apps, resource: deployments}]", object); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", object, err, want)
		}
	}
}

func TestARingIsCheckedAgainstEarlierEditsInTheFiles(t *testing.T) {
	ring := func(metadata, resource string) string {
		return "---\n{apiVersion: signet.dev/v1alpha1, kind: Ring, metadata: {" + metadata + "}, spec: {partitions: 360, " +
			"members: {type: Named, label: shard, names: [a]}, resources: [{resource: " + resource + "}]}}\n"
	}
	for resource, conflicts := range map[string]bool{"secrets": true, "configmaps": false} {
		rings, err := manifest.Rings(t.Context(), read(t, ring("name: first", "secrets")+ring("name: second", resource)))
		if err != nil {
			t.Fatal(err)
		}
		planner, err := ForFiles(read(t, ring("name: first, uid: saved", "configmaps")), nil, "here", "signet-system")
		if err != nil {
			t.Fatal(err)
		}
		_, err = planner.Plan(t.Context(), rings, 0)
		if (err != nil) != conflicts ||
			(conflicts && !strings.Contains(err.Error(), "Ring first already claims this label")) {
			t.Errorf("a second Ring on %s, after the first goes from configmaps to secrets: %v", resource, err)
		}
	}
}

func TestARemovedResourceIsNotGuessedFromItsObjects(t *testing.T) {
	_, err := planFiles(t, "resources: [{group: policy, resource: podsecuritypolicies}]",
		"{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: a}}")
	if err == nil || !strings.Contains(err.Error(), "it is not built in") {
		t.Errorf("got %v", err)
	}
}

const ownedByApp = `resources: [{group: apps, resource: deployments},
  {resource: configmaps,
    owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}]}]`

func dependent(metadata string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {" + metadata + "}}"
}

func TestDependentsWithNoReferenceAreNamed(t *testing.T) {
	const keep = "annotations: {helm.sh/resource-policy: keep}"
	got, err := planFiles(t, ownedByApp,
		"{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, uid: w}}",
		"{apiVersion: apps/v1, kind: Deployment, metadata: {name: old, deletionTimestamp: '2026-01-01T00:00:00Z'}}",
		dependent("name: plain, labels: {app: web}"),
		dependent("name: kept, labels: {app: web}, "+keep),
		dependent(
			"name: theirs, labels: {app: web}, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: w, "+
				"blockOwnerDeletion: true}], "+keep,
		),
		dependent(
			"name: controlled, labels: {app: web}, ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: p, "+
				"controller: true}]",
		),
		dependent("name: orphaned, labels: {app: web, r.signet.dev/owner: w}"),
		dependent("name: late, labels: {app: old}"),
		dependent("name: early, labels: {app: later}"),
		dependent("name: early-kept, labels: {app: later}, "+keep),
	)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(Counts{
		Objects: 10, InScope: 10, GainStamp: 10, GainOwner: 1, NoReference: 4, OwnerMissing: 2,
	}, got.Total); diff != "" {
		t.Errorf("the counts (-want +got):\n%s", diff)
	}
	var page display.Page
	Report{Rings: []Ring{got}}.Print(&page)
	const want = `These gain an owner, and will be deleted when it is:
  ConfigMap/plain in here: Deployment/web

These follow an owner, but get no reference to it:
  ConfigMap/kept in here: Deployment/web, because it is marked to be kept by helm.sh/resource-policy
  ConfigMap/controlled in here: Deployment/web, because it has a controller, of kind Pod
  ConfigMap/orphaned in here: Deployment/web, because the reference was removed, and is not put back
  ConfigMap/late in here: Deployment/old, because the owner is being deleted

These wait for an owner that was not found:
  ConfigMap/early in here: Deployment/later
  ConfigMap/early-kept in here: Deployment/later; it will get no reference, ` +
		`because it is marked to be kept by helm.sh/resource-policy
`
	if !strings.Contains(page.String(), want) {
		t.Errorf("got:\n%s\nwant:\n%s", page.String(), want)
	}
}

func TestOnlyTheFirstMissingOwnersAreNamed(t *testing.T) {
	var objects []string
	for i := range namedObjects + 3 {
		objects = append(objects, dependent(fmt.Sprintf("name: c%d, labels: {app: later}", i)))
	}
	got, err := planFiles(t, ownedByApp, objects...)
	if err != nil || got.Total.OwnerMissing != len(objects) || len(got.FirstMissingOwners) != namedObjects {
		t.Errorf("got %+v, %v", got, err)
	}
}
