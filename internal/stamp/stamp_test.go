package stamp_test

import (
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/internal/stamp"
)

func ref(kind, name string, controller bool) string {
	return fmt.Sprintf("{apiVersion: test.example/v1, kind: %s, name: %s, uid: %s, controller: %t}", kind, name,
		name, controller)
}

func TestWhoIsTheOwner(t *testing.T) {
	for name, c := range map[string]struct{ metadata, key, owners, ownerLabel string }{
		"the controller, before the name": {
			"labels: {app: b}, ownerReferences: [" + ref("App", "a", true) + "]", "ta", "a", "",
		},
		"the name, before a plain one": {
			"labels: {app: b}, ownerReferences: [" + ref("App", "a", false) + "]", "tb", "a,b", "b",
		},
		"a plain reference": {
			"ownerReferences: [" + ref("Other", "x", true) + "," + ref("App", "a", false) + "]", "ta", "x,a", "",
		},
		"someone else's reference": {
			"labels: {app: a}, ownerReferences: [" + ref("App", "a", false) + "]", "ta", "a", "",
		},
		"an unlisted controller": {
			"labels: {app: a}, ownerReferences: [" + ref("Other", "x", true) + "]", "ta", "x", "",
		},
		"a keep mark":                   {"labels: {app: a, signet.dev/keep: 'true'}", "ta", "", ""},
		"a label without its reference": {"labels: {app: a, r.signet.dev/owner: a}", "ta", "a", "a"},
		"a missing owner":               {"labels: {app: c}", "test.example/App/ns/c", "", ""},
		"an owner being deleted":        {"labels: {app: going}", "tg", "", ""},
		"a name that cannot be":         {"labels: {app: '..'}", "test.example/App/ns/..", "", ""},
		"a restored reference": {
			"labels: {app: c, r.signet.dev/owner: c}, ownerReferences: [" + ref("App", "c", false) + "]",
			"test.example/App/ns/c", "", "",
		},
		"a copied owner label": {
			"labels: {r.signet.dev/owner: a}, ownerReferences: [" + ref("App", "a", true) + "]", "ta", "a", "",
		},
		"nobody": {"labels: {r.signet.dev/partition: '7'}", "", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t, familyRing)
			cluster.create("apps", "{name: a, labels: {tenant: ta}}")
			cluster.create("apps", "{name: b, labels: {tenant: tb}}")
			cluster.create("apps", "{name: going, labels: {tenant: tg}}").DeletionTimestamp = &metav1.Time{}
			part := cluster.create("parts", "{name: p, "+c.metadata+"}")

			partition := ""
			if c.key != "" {
				partition = partitionOf(c.key)
			}
			want(t, "the partition", part.Labels[partitionLabel], partition)
			want(t, "the owners", owners(part), c.owners)
			want(t, "the owner label", part.Labels[ownerLabel], c.ownerLabel)
			want(t, "at rest", part.Carries(cluster.next(part).Meta), true)
		})
	}
}

func TestAClusterScopedObjectGetsNoNamespacedOwner(t *testing.T) {
	c := newCluster(t, familyRing)
	c.create("apps", "{name: a}")
	zone := c.object("zones", "{name: z, labels: {app: a}}")
	want(t, "the warnings", fmt.Sprint(c.admit(zone)),
		"[no ownerReference to App/a: a cluster-scoped object cannot have a namespaced owner]")
	want(t, "the owners", owners(zone), "")
	want(t, "the partition", zone.Labels[partitionLabel], partitionOf("test.example/App//a"))
}

func TestReadsAtAdmission(t *testing.T) {
	const ring = `
resources:
- {group: test.example, resource: apps}
- {group: test.example, resource: parts,
  owners: [{group: test.example, resource: apps, nameExpression: "object.metadata.labels['app']"}]}
- {group: test.example, resource: bits, owners: [{group: test.example, resource: parts}]}`
	c := newCluster(t, ring)
	root := c.create("apps", "{name: a}")
	for _, step := range []struct {
		resource, metadata string
		reads              int
	}{
		{"parts", "{name: controlled, ownerReferences: [" + ref("App", "a", true) + "]}", 0},
		{"parts", "{name: named, labels: {app: a}}", 1},
		{"bits", "{name: deep, ownerReferences: [" + ref("Part", "named", true) + "]}", 1},
	} {
		c.reads = 0
		want(t, "the partition", c.create(step.resource, step.metadata).Labels[partitionLabel], root.Labels[partitionLabel])
		want(t, "the number of reads for "+step.metadata, c.reads, step.reads)
	}

	slow := c.object("parts", "{name: slow, labels: {app: a}}")
	goal, err := c.Goal(slow, func(stamp.Claim) (*stamp.Owner, error) { return nil, errors.New("too slow") })
	m, _ := c.OnCreate(slow, goal, "alice")
	want(t, "failed", err != nil, true)
	want(t, "the partition without the owner", m.Labels[partitionLabel], root.Labels[partitionLabel])
	want(t, "the references", len(m.OwnerReferences), 0)
}

func TestAFamilyMovesRootFirstAndRootLast(t *testing.T) {
	c := newCluster(t, familyRing)
	app := c.create("apps", "{name: a, labels: {tenant: old}}")
	part := c.create("parts", "{name: p, labels: {app: a}}")
	bit := c.create("bits", "{name: b, ownerReferences: ["+ref("Part", "p", true)+"]}")
	app.Labels["tenant"] = "new"

	family := []*stamp.Object{app, part, bit}
	for i, obj := range family {
		for _, below := range family[i+1:] {
			want(t, below.Name+" is still at rest", below.Carries(c.next(below).Meta), true)
		}
		want(t, obj.Name+" drains", c.backfill(obj).Draining, true)
		want(t, "its labels", obj.Labels[drainLabel]+" in "+obj.Labels[partitionLabel], "requested in "+partitionOf("old"))
		obj.Labels[drainLabel] = "released"
	}
	for _, obj := range []*stamp.Object{bit, part, app} {
		want(t, obj.Name+" waits for its dependents", c.backfill(obj).Moves, true)
		want(t, "its labels", obj.Labels[drainLabel]+" in "+obj.Labels[partitionLabel], " in "+partitionOf("new"))
	}
}

func TestOurReferenceFollowsTheName(t *testing.T) {
	c := newCluster(t, familyRing)
	c.create("apps", "{name: a, labels: {tenant: t}}")
	c.create("apps", "{name: b, labels: {tenant: t}}")
	part := c.create("parts", "{name: p, labels: {app: a}, ownerReferences: ["+ref("Other", "x", false)+"]}")

	part.Labels["app"] = "b"
	c.backfill(part)
	want(t, "the owners after a rename", owners(part), "x,b")

	delete(c.objects, "apps/b")
	c.backfill(part)
	want(t, "the owners while the garbage collector is due", owners(part), "x,b")

	delete(part.Labels, "app")
	c.backfill(part)
	want(t, "the owners without a name", owners(part), "x")
	want(t, "the labels", len(part.Labels), 0)
}

func TestAnObjectBeingDeleted(t *testing.T) {
	c := newCluster(t, familyRing)
	c.create("apps", "{name: a, labels: {tenant: t}}")
	const deleting = "deletionTimestamp: '2020-01-01T00:00:00Z'"

	app := c.store(c.object("apps", "{name: old, "+deleting+"}"))
	part := c.store(c.object("parts", "{name: p, labels: {app: a}, "+deleting+"}"))
	draining := c.store(c.object("apps",
		"{name: d, labels: {r.signet.dev/partition: '7', r.signet.dev/drain: requested}, "+deleting+"}"))
	for _, obj := range []*stamp.Object{app, part, draining} {
		c.backfill(obj)
		want(t, obj.Name+"'s finalizers, owners and drain", fmt.Sprint(obj.Finalizers, owners(obj), obj.Labels[drainLabel]),
			"[]")
	}
	want(t, "the root's partition", app.Labels[partitionLabel], partitionOf("test.example/App/ns/old"))
	want(t, "the dependent's partition", part.Labels[partitionLabel], partitionOf("t"))
	want(t, "the partition it had", draining.Labels[partitionLabel], "7")
}

func TestLeavingKeepsWhatIsNotOnlySignets(t *testing.T) {
	c := newCluster(t, familyRing+"objectSelector: {matchLabels: {in: 'yes'}}")
	app := c.create("apps", "{name: a, labels: {in: 'yes'}, finalizers: [example.com/theirs]}")
	part := c.create("parts", "{name: p, labels: {app: a}}")
	want(t, "the finalizers", fmt.Sprint(app.Finalizers), "[example.com/theirs "+finalizer+"]")

	delete(app.Labels, "in")
	c.backfill(part)
	c.backfill(app)
	want(t, "the root", fmt.Sprint(app.Labels, app.Finalizers, app.Annotations),
		"map[] [example.com/theirs] map[signet.dev/created-by:alice]")
	want(t, "the dependent", fmt.Sprint(part.Labels, owners(part)), "map[app:a]")
}

func TestAMarkWarnsOfAReferenceThatIsNotOurs(t *testing.T) {
	c := newCluster(t, familyRing)
	c.create("apps", "{name: a}")
	part := c.object("parts", "{name: p, labels: {app: a, signet.dev/keep: 'true'}, ownerReferences: ["+
		ref("App", "a", false)+"]}")
	part.OwnerReferences[0].BlockOwnerDeletion = new(true)
	want(t, "the warnings", fmt.Sprint(c.admit(part)),
		"[it is marked to be kept, but will be deleted with App/a: that ownerReference is not Signet's to remove, so "+
			"remove it yourself]")
	want(t, "the owners", owners(part), "a")
}

func TestAKeptObjectLeavesWithoutOurReference(t *testing.T) {
	c := newCluster(t, familyRing)
	c.create("apps", "{name: a}")
	part := c.create("parts", "{name: p, labels: {app: a}}")
	part.Annotations["helm.sh/resource-policy"] = "keep"
	want(t, "the owners before", owners(part), "a")
	carry(part, c.Next(part, stamp.Goal{}).Meta)
	want(t, "the labels and owners", fmt.Sprint(part.Labels, owners(part)), "map[app:a]")
}

func TestUpdates(t *testing.T) {
	c := newCluster(t, familyRing)
	c.create("apps", "{name: a}")
	old := c.create("parts", "{name: p, labels: {app: a}}")
	update := func(change func(*stamp.Object)) *stamp.Object {
		obj := &stamp.Object{Resource: old.Resource, ObjectMeta: *old.DeepCopy()}
		change(obj)
		m, _ := c.OnUpdate(old, obj)
		carry(obj, m)
		return obj
	}

	replaced := update(func(o *stamp.Object) { o.Labels, o.OwnerReferences = map[string]string{"app": "a"}, nil })
	want(t, "a replaced object is as it was", old.Carries(replaced.Metadata()), true)
	want(t, "the owners after orphaning", owners(update(func(o *stamp.Object) { o.OwnerReferences = nil })), "")

	for _, drain := range [][3]string{
		{"", "released", ""}, {"", "requested", ""}, {"requested", "", "requested"}, {"requested", "released", "released"},
		{"released", "requested", "released"},
	} {
		delete(old.Labels, drainLabel)
		if drain[0] != "" {
			old.Labels[drainLabel] = drain[0]
		}
		want(t, fmt.Sprintf("the drain from %q to %q", drain[0], drain[1]),
			update(func(o *stamp.Object) { o.Labels[drainLabel] = drain[1] }).Labels[drainLabel], drain[2])
	}
}
