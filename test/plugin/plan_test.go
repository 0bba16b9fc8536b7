package plugin_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/plan"
	"github.com/signet-k8s/signet/test/testbed"
)

func (u user) plan(args ...string) plan.Ring {
	u.t.Helper()
	return decode[plan.Report](u.run(append([]string{"plan", "-o", "json"}, args...)...).want(0)).Rings[0]
}

func TestPlanOfAnEdit(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(family)
	token := &corev1.Secret{ObjectMeta: s.Meta("token", "config", "a")}
	objects := []client.Object{
		testbed.Deployment(s.Meta("a", "size", "1")), testbed.Deployment(s.Meta("b", "size", "big")),
		configMap(s, "a", "app", "a"), token,
	}
	s.Create(objects...)
	u.await("status "+s.Name, 0, "4 stamped, 0 with no live holder, 0 waiting")

	if got := u.plan("-f", ringFile(t, s, family), "-n", s.Name); !got.Exists || got.MembersAssumed ||
		got.Total != (plan.Counts{Objects: 4, InScope: 4}) {
		t.Errorf("an unchanged Ring plans %+v", got)
	}
	u.run("plan", "-f", ringFile(t, s, family)).want(0, "Ring "+s.Name+" is unchanged")

	// The new key fails on b, and Secrets leave.
	edited, _, _ := strings.Cut(family, "- resource: secrets")
	edited = strings.Replace(edited, "recordCreator: true", `keyExpression: "string(int(object.metadata.labels['size']))"`,
		1)
	moves := 2
	if v1alpha1.PartitionOf("1", 360) == v1alpha1.PartitionOf("apps/Deployment/"+s.Name+"/a", 360) {
		moves = 0
	}
	file := ringFile(t, s, edited)
	got := u.plan("-f", file, "-n", s.Name)
	if diff := cmp.Diff(plan.Counts{
		Objects: 4, InScope: 3, Move: moves, LoseStamp: 1, LoseOwner: 1, Failed: 1,
	}, got.Total); diff != "" {
		t.Errorf("the counts (-want +got):\n%s", diff)
	}
	if want := (plan.Key{Key: "1", Partition: v1alpha1.PartitionOf("1", 360), Objects: 2}); got.HeaviestKeys[0] != want {
		t.Errorf("the heaviest keys are %v, want %v first", got.HeaviestKeys, want)
	}
	u.run("plan", "-f", file).want(0, "would be updated", "An expression fails on 1 object",
		"Deployment/b in "+s.Name+": spec.resources[0].keyExpression failed")

	saved := writeFile(t, kubectl(t, cluster, "", "get", "rings,deploy,cm,secrets", "-n", s.Name, "-o", "yaml")+"---\n"+
		kubectl(t, cluster, "", "get", "ns", s.Name, "-o", "yaml"))
	offline := user{t: t, kubeconfig: writeFile(t, "")}.plan("-f", file, "--objects", saved)
	got.Warnings = nil
	if diff := cmp.Diff(got, offline); diff != "" {
		t.Errorf("the plan on saved manifests differs (-cluster +files):\n%s", diff)
	}

	u.run("plan", "-f", ringFile(t, s, family+"partitions: 12")).want(1, "spec.partitions", "partitions is immutable")
}

func TestPlanForetellsNamedShards(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	label := "example.com/" + s.Name
	spec := func(names string) string {
		return "resources: [{resource: configmaps}]\nmembers: {type: Named, label: " + label + ", names: [" + names + "]}"
	}
	shards := func() (byObject map[string]string, counts map[string]int) {
		var list corev1.ConfigMapList
		testbed.Must(t, s.Client.List(t.Context(), &list, client.InNamespace(s.Name)))
		byObject, counts = map[string]string{}, map[string]int{}
		for _, item := range list.Items {
			byObject[item.Name] = item.Labels[label]
			counts[item.Labels[label]]++
		}
		return byObject, counts
	}
	s.StartRing(spec("a, b"))
	for i := range 30 {
		s.Create(configMap(s, fmt.Sprint("c", i)))
	}
	u.await("status "+s.Name, 0, "30 stamped, 0 with no live holder, 0 waiting")
	before, _ := shards()
	u.run("explain", "cm/c0", "-n", s.Name).want(0, "Holder: "+before["c0"]+" (Unknown)")

	planned := u.plan("-f", ringFile(t, s, spec("a, b, c")))
	s.EditRing(spec("a, b, c"))
	u.await("status "+s.Name, 0, "c Unknown", " 0 waiting")
	after, counts := shards()
	moved := 0
	for name := range before {
		if before[name] != after[name] {
			moved++
		}
	}
	if planned.Total.Move != moved || len(planned.Members) != 3 {
		t.Errorf("%d objects moved, and the plan was %+v", moved, planned)
	}
	for _, member := range planned.Members {
		if member.Objects != counts[member.Name] {
			t.Errorf("shard %s has %d objects, and the plan said %d", member.Name, counts[member.Name], member.Objects)
		}
	}

	rival := strings.Replace(kubectl(t, cluster, "", "get", "ring", s.Name, "-o", "yaml"), "\n  name: "+s.Name,
		"\n  name: rival", 1)
	u.piping(rival).run("plan", "-f", "-").want(1, "Ring "+s.Name+" already claims this label")
}

func TestPlanOfAKustomization(t *testing.T) {
	t.Parallel()
	offline := user{t: t, kubeconfig: writeFile(t, "")}
	const base, overlay, ring = "testdata/kustomize/base", "testdata/kustomize/prod", "testdata/kustomize/base/ring.yaml"

	built := offline.plan("-f", ring, "-k", overlay)
	if built.HeaviestKeys[0].Key != "/ConfigMap/prod/eu-web" || len(built.Warnings) > 0 {
		t.Errorf("the overlay plans %+v", built)
	}
	piped := offline.piping(kubectl(t, cluster, "", "kustomize", overlay)).plan("-f", ring, "--objects", "-")
	if diff := cmp.Diff(piped, built); diff != "" {
		t.Errorf("the plan differs from that of kubectl's build (-kubectl +ours):\n%s", diff)
	}
	offline.run("plan", "-k", overlay, "--objects", overlay).
		want(0, "Ring eu-settings would be created", "/ConfigMap/prod/eu-web")
	admin(t).run("plan", "-k", overlay, "-n", "default").
		want(0, "Ring eu-settings would be created", "Only namespace default was read")
	offline.run("rbac", "-k", overlay).want(0, "signet-ring-eu-settings")

	const advice = "give the folder with -k"
	offline.run("plan", "-f", ring, "--objects", base).want(1, "kustomization.yaml", advice)
	offline.run("plan", "-f", overlay).want(1, "kustomization.yaml", advice)
	offline.run("rbac", "-f", base).want(1, "kustomization.yaml", advice)
	offline.run("plan", "-f", ring, "-k", "").want(1, "-k needs a folder")
	offline.run("plan", "-f", ring, "-k", "absent").want(1, `"absent" does not exist`)
	offline.run("plan", "-f", ring, "-k", "testdata").
		want(1, "building testdata with kustomize", "kubectl kustomize testdata")
}

func TestEveryExampleRingPlansWithNoCluster(t *testing.T) {
	t.Parallel()
	offline := user{t: t, kubeconfig: writeFile(t, "")}
	rings, err := filepath.Glob(testbed.Path("examples/*/ring*.yaml"))
	if err != nil || len(rings) == 0 {
		t.Fatalf("found the Rings %v: %v", rings, err)
	}
	for _, ring := range rings {
		offline.run("plan", "-f", ring, "--objects", testbed.Path("examples/shop/app.yaml")).want(0, "would be created")
	}
}
