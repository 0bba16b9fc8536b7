package named_test

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	familyResources = `
resources:
- resource: secrets
- {resource: configmaps, owners: [{resource: secrets}]}
objectSelector: {matchExpressions: [{key: pinned, operator: DoesNotExist}]}
`
	namesSpec = familyResources + `members: {type: Named, label: shard.example/$SCOPE, names: [a, b]}`
)

func shardLabel(s *testbed.Scope) string { return "shard.example/" + s.Name }

func startRing(t *testing.T, s *testbed.Scope, spec string) ring {
	t.Helper()
	s.StartRing(spec)
	r := ring(s.Name)
	r.awaitWebhook(t, newObject(t, "v1", "Secret", s.Name, "probe", ""))
	return r
}

func TestChangingTheNamesMovesOnlyWhatItMust(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	r, label := startRing(t, s, namesSpec), shardLabel(s)
	families := createFamilies(t, s.Name, 30, nil)
	testbed.Must(t, r.checkPlaces(t, slices.Concat(families...)...)) // As admitted.

	// Backfilled is all that a user has to wait on, so the places are checked once, not awaited.
	change := func(names ...string) []family {
		h := record(t, families...)
		r.setNames(t, names...)
		r.awaitBackfill(t)
		testbed.Must(t, r.check(t, families...))
		return h.checkMoves(t, label, families)
	}
	epoch := r.get(t).Status.Epoch
	testbed.Equal(t, "families moved by reordering", len(change("b", "a")), 0)
	testbed.Equal(t, "epoch after reordering", r.get(t).Status.Epoch, epoch)

	moved := change("a", "b", "c")
	testbed.Equal(t, "shards that gained families", shardsOf(moved, label), "c")
	for _, f := range moved {
		if revision(f[0]) < max(revision(f[1]), revision(f[2])) {
			t.Errorf("%s moved before its dependents", id(f[0]))
		}
	}

	onA := slices.DeleteFunc(slices.Clone(families), func(f family) bool { return f[0].GetLabels()[label] != "a" })
	testbed.Equal(t, "families moved by removing a", len(change("b", "c")), len(onA))
}

func TestTakeOverIsPacedAndResumesAfterARestart(t *testing.T) {
	const rate = 10
	restartServer(t, fmt.Sprint("--backfill-rate=", rate))
	s := cluster.NewScope(t)
	r, label := ring(s.Name), shardLabel(s)
	families := createFamilies(t, s.Name, 30, map[string]string{label: "by-hand"})
	h := record(t, families...)

	began := time.Now()
	s.StartRing(namesSpec)
	progress := regexp.MustCompile(`patched [1-9]\d* so far; [1-9]\d* are waiting`)
	testbed.Eventually(t, func() error {
		if message := r.await(t, v1alpha1.ConditionBackfilled, v1alpha1.ReasonInProgress); !progress.MatchString(message) {
			return fmt.Errorf("no progress in %q", message)
		}
		return nil
	})
	server.Kill()
	elapsed, done := time.Since(began), 0
	for _, obj := range slices.Concat(families...) {
		if labelOf(t, obj, label) != "by-hand" {
			done++
		}
	}
	if most := 1 + int(elapsed.Seconds()*rate); done == 0 || done > most || done == 3*len(families) {
		t.Errorf("%d objects moved in %s, want some but not all, and at most %d", done, elapsed, most)
	}

	restartServer(t)
	r.awaitBackfill(t)
	testbed.Must(t, r.check(t, families...))
	for _, obj := range slices.Concat(families...) {
		testbed.Equal(t, "writes to "+id(obj), len(h.of(t, obj)), 1)
	}
}

func TestADependentMadeDuringATakeOverStaysWithItsRoot(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	label := shardLabel(s)
	root := create(t, labelled(newObject(t, "v1", "Secret", s.Name, s.Name, ""), map[string]string{label: "by-hand"}))
	thaw := freeze(t, "secrets", s.Name, func(noChange client.Patch) error {
		return cluster.Client.Patch(t.Context(), root, noChange, client.DryRunAll)
	})
	r := startRing(t, s, namesSpec)
	dependent := createDependent(t, root, "a", root.GetLabels())
	testbed.Equal(t, "shard at admission", dependent.GetLabels()[label], "by-hand")
	thaw()
	r.awaitPlaces(t, family{root, dependent})
}

func TestObjectsMadeDuringAMoveEndUpWithTheirFamily(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	r := startRing(t, s, namesSpec)
	families := createFamilies(t, s.Name, 15, nil)
	r.setNames(t, "c", "d")
	for round := range 3 {
		for i, f := range families {
			families[i] = append(f, createDependent(t, f[0], fmt.Sprint("late-", round), f[0].GetLabels()))
		}
	}
	r.awaitPlaces(t, families...)
}

func TestADependentWhoseOwnerIsGoneKeepsItsPartition(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	r := startRing(t, s, `
resources:
- {resource: secrets, keyExpression: "'one key'"}
- {resource: configmaps, owners: [{resource: secrets}]}
members: {type: Named, label: shard.example/$SCOPE, names: [a]}`)
	f := createFamilies(t, s.Name, 1, nil)[0]
	partition := f[1].GetLabels()[v1alpha1.PartitionLabel(s.Name)]
	patch(t, f[1], `{"metadata":{"finalizers":["test.example/hold"]}}`)
	testbed.Must(t, cluster.Client.Delete(t.Context(), f[0]))
	s.AwaitGone(f[2])

	r.setNames(t, "b")
	r.awaitPlaces(t, family{f[1]})
	testbed.Equal(t, "partition", f[1].GetLabels()[v1alpha1.PartitionLabel(s.Name)], partition)
}

func TestAValueSetByHandIsReplaced(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	r, label := startRing(t, s, namesSpec), shardLabel(s)
	const warning = "is the Ring's to set, so your value was replaced"
	manifest := func(labels string) string {
		return fmt.Sprintf(`{"apiVersion":"v1","kind":"Secret","metadata":{"namespace":%q,"name":"root","labels":{%s}}}`,
			s.Name, labels)
	}
	root := newObject(t, "v1", "Secret", s.Name, "root", "")

	testbed.Must(t, testbed.Contains(kubectl(t, manifest(fmt.Sprintf(`%q:"mine"`, label)), "create", "-f-"), warning))
	testbed.Must(t, r.check(t, family{root}))
	shard := labelOf(t, root, label)
	h := record(t, family{root})

	testbed.Must(t, testbed.Contains(kubectl(t, "", "label", "-n", s.Name, "secret/root", "--overwrite", label+"=mine"),
		warning))
	patch(t, root, fmt.Sprintf(`{"metadata":{"labels":{%q:null}}}`, label))
	kubectl(t, manifest(`"replaced":"yes"`), "replace", "-f-")
	testbed.Equal(t, "label from the replacement", labelOf(t, root, "replaced"), "yes")
	for _, version := range h.of(t, root) {
		testbed.Equal(t, "shard", version.GetLabels()[label], shard)
	}

	patch(t, root, fmt.Sprintf(`{"metadata":{"labels":{"pinned":"",%q:"mine"}}}`, label))
	s.AwaitLabel(root, v1alpha1.PartitionLabel(s.Name), "")
	testbed.Equal(t, "shard when pinned", labelOf(t, root, label), "mine")
	patch(t, root, `{"metadata":{"labels":{"pinned":null}}}`)
	s.AwaitLabel(root, label, shard)
}

func TestAGeneratedNameGetsItsShardFromTheBackfill(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	r := startRing(t, s, namesSpec)
	root := create(t, newObject(t, "v1", "Secret", s.Name, "", "metadata: {generateName: root-}"))
	r.awaitPlaces(t, family{root, createDependent(t, root, "a", nil)})
}

func TestObjectsBeingDeleted(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	r := startRing(t, s, familyResources+`members: {type: Named, label: shard.example/$SCOPE, names: [a]}`)
	label := shardLabel(s)
	terminate := func(obj object) {
		patch(t, obj, `{"metadata":{"finalizers":["test.example/hold"]}}`)
		testbed.Must(t, cluster.Client.Delete(t.Context(), obj))
	}
	all := createFamilies(t, s.Name, 40, nil)
	living, dying := all[:20], all[20:]
	for i := range living {
		terminate(living[i][1])
		terminate(dying[i][0])
	}

	r.setNames(t, "a", "b", "c")
	r.awaitBackfill(t)
	testbed.Must(t, r.check(t, living...)) // A dependent's finalizer is removed by its owner's shard.
	for _, obj := range slices.Concat(dying...) {
		testbed.Equal(t, "shard of "+id(obj), labelOf(t, obj, label), "a")
	}

	r.setNames(t, "b", "c")
	r.awaitPlaces(t, all...)
}

func TestTwoRingsCannotClaimOneLabel(t *testing.T) {
	t.Parallel()
	first, second := cluster.NewScope(t), cluster.NewScope(t)
	label := shardLabel(first)
	startRing(t, first, namesSpec)
	second.CreateRing(familyResources + "members: {type: Named, label: " + label + ", names: [z]}")
	testbed.Must(t, testbed.Contains(ring(second.Name).await(t, v1alpha1.ConditionReady, v1alpha1.ReasonLabelClaimed),
		"Ring "+first.Name+" already claims this label"))
	kept, waiting := createFamilies(t, first.Name, 1, nil)[0], createFamilies(t, second.Name, 1, nil)[0]
	testbed.Must(t, ring(first.Name).check(t, kept))
	testbed.Equal(t, "shard under the second Ring", labelOf(t, waiting[0], label), "")

	shard, deleted := labelOf(t, kept[0], label), first.Ring()
	testbed.Must(t, cluster.Client.Delete(t.Context(), deleted))
	first.AwaitGone(deleted)
	testbed.Equal(t, "shard once the Ring is deleted", labelOf(t, kept[0], label), shard)
	testbed.Equal(t, "labels left", len(kept[0].GetLabels()), 1)
	ring(second.Name).awaitPlaces(t, waiting)
}

func TestBadNamesAreRefused(t *testing.T) {
	t.Parallel()
	for names, want := range map[string]string{
		`[a, "not valid"]`:                 "spec.members.names[1]",
		`[a, ""]`:                          "spec.members.names[1]",
		`[-a]`:                             "spec.members.names[0]",
		fmt.Sprintf(`[x%063d]`, 0):         "Too long",
		`[a, b, a]`:                        "Duplicate value",
		`[]`:                               "at least 1 items",
		`[a], drainLabel: example.com/out`: "drainLabel needs leaseSelector",
	} {
		// Unstructured, because the Go type would leave an empty list out.
		bad := newObject(t, v1alpha1.GroupVersion.String(), "Ring", "", "bad",
			"spec: {resources: [{resource: secrets}], members: {type: Named, label: example.com/shard, names: "+names+"}}")
		err := cluster.Client.Create(t.Context(), bad, client.DryRunAll)
		if !apierrors.IsInvalid(err) {
			t.Fatalf("names %s: got %v, want a refusal", names, err)
		}
		testbed.Must(t, testbed.Contains(err.Error(), want))
	}
}
