// Package plan previews what a Ring would do to a set of objects.
package plan

import (
	"cmp"
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/assign"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/stamp"
)

// How many items a plan names. It counts them all.
const (
	namedKeys    = 5
	namedObjects = 20
)

// Report is the output of kubectl signet plan.
type Report struct {
	Rings []Ring `json:"rings"`
}

// Ring is the plan for one Ring.
type Ring struct {
	Name string `json:"name"`
	// Exists is whether the plan is for an edit.
	Exists     bool       `json:"exists"`
	Partitions int        `json:"partitions"`
	Resources  []Resource `json:"resources"`
	Total      Counts     `json:"total"`
	Members    []Member   `json:"members"`
	// MembersAssumed is whether the Members are made up, to show a balance.
	MembersAssumed bool  `json:"membersAssumed"`
	HeaviestKeys   []Key `json:"heaviestKeys"`
	// FirstNewOwners and FirstFailures name some of what Total.GainOwner and Total.Failed count.
	FirstNewOwners []NewOwner `json:"firstNewOwners,omitempty"`
	FirstFailures  []Failure  `json:"firstFailures,omitempty"`
	// FirstMissingOwners and FirstNoReferences name some of what Total.OwnerMissing and Total.NoReference count.
	FirstMissingOwners []Dependent `json:"firstMissingOwners,omitempty"`
	FirstNoReferences  []Dependent `json:"firstNoReferences,omitempty"`
	Warnings           []string    `json:"warnings,omitempty"`
}

// Resource is what happens to the objects of one resource.
type Resource struct {
	Resource string `json:"resource"`
	Counts
}

// Counts are numbers of objects.
type Counts struct {
	Objects       int `json:"objects"`
	InScope       int `json:"inScope"`
	GainStamp     int `json:"gainStamp"`
	GainOwner     int `json:"gainOwner"`
	GainFinalizer int `json:"gainFinalizer"`
	Move          int `json:"move"`
	LoseStamp     int `json:"loseStamp"`
	LoseOwner     int `json:"loseOwner"`
	LoseFinalizer int `json:"loseFinalizer"`
	// OwnerMissing name an owner that does not exist.
	OwnerMissing int `json:"ownerMissing"`
	// NoReference follow an owner that exists, but get no ownerReference to it.
	NoReference int `json:"noReference"`
	// Failed are those on which an expression fails.
	Failed int `json:"failed"`
}

// Member is a member's share once everything has moved.
type Member struct {
	Name           string `json:"name"`
	PartitionCount int    `json:"partitionCount"`
	Objects        int    `json:"objects"`
}

// Key counts the objects, dependents included, that can never be parted.
type Key struct {
	Key       string `json:"key"`
	Partition int    `json:"partition"`
	Objects   int    `json:"objects"`
}

// NewOwner is an ownerReference that Signet would add.
type NewOwner struct {
	Object string `json:"object"`
	Owner  string `json:"owner"`
}

// Dependent is an object that names an owner, and gets no ownerReference to it from Signet.
type Dependent struct {
	Object string `json:"object"`
	Owner  string `json:"owner"`
	// Reason says why it gets none. It is empty if all that it lacks is the owner.
	Reason string `json:"reason,omitempty"`
}

// Failure is an object on which an expression fails.
type Failure struct {
	Object   string   `json:"object"`
	Messages []string `json:"messages"`
}

// tallyUp returns the plan for rules, which must have compiled without a problem.
func tallyUp(ctx context.Context, rules *stamp.Rules, members members, source scan.Source) (Ring, error) {
	ring := rules.Ring
	table := assign.NextFixed(assign.State{Table: assign.ReadTable(&ring.Status), FirstEpoch: 1, Partitions: int(ring.Spec.Partitions)}, members.names)
	var status v1alpha1.RingStatus
	if !members.assumed { // Otherwise no shard is live, and shard labels stay as they are.
		table.Write(&status)
	}
	t := tally{rules: rules, byResource: map[*stamp.Resource]*Counts{}, byKey: map[string]int{}}
	t.plan = Ring{Name: ring.Name, Partitions: int(ring.Spec.Partitions), MembersAssumed: members.assumed}
	for _, res := range rules.Resources {
		t.byResource[res] = &Counts{}
	}
	if err := scan.Walk(ctx, stamp.Stamper{Rules: rules, Shards: rules.Shards(&status)}, source, t.add); err != nil {
		return Ring{}, err
	}

	for _, res := range rules.Resources {
		t.plan.Resources = append(t.plan.Resources, Resource{res.GroupResource().String(), *t.byResource[res]})
	}
	for _, row := range table.Rows {
		member := Member{Name: row.Name, PartitionCount: row.Partitions.Len()}
		for p := range row.Partitions.All() {
			member.Objects += t.byPartition[p]
		}
		t.plan.Members = append(t.plan.Members, member)
	}
	t.plan.HeaviestKeys = t.heaviestKeys()
	return t.plan, nil
}

type tally struct {
	rules       *stamp.Rules
	plan        Ring
	byResource  map[*stamp.Resource]*Counts
	byPartition [v1alpha1.MaxPartitions]int
	byKey       map[string]int
}

func (t *tally) add(f scan.Result) {
	obj := f.Object
	from, was := t.rules.PlaceOf(obj.Labels)
	to, will := t.rules.PlaceOf(f.Desired.Labels)
	gainsOwner := hasOwnerNotIn(f.Desired.OwnerReferences, obj.OwnerReferences)
	ownerMissing := will && f.Goal.Claim != nil && f.Goal.Owner == nil
	noReference := t.whyNoReference(f)
	fails := len(f.Goal.FailedExpressions) > 0
	for _, counts := range []*Counts{t.byResource[obj.Resource], &t.plan.Total} {
		counts.Objects++
		count(&counts.InScope, will)
		count(&counts.GainStamp, will && !was)
		count(&counts.LoseStamp, was && !will)
		count(&counts.Move, will && ((was && from.Partition != to.Partition) || (from.Shard != "" && from.Shard != to.Shard)))
		count(&counts.GainOwner, gainsOwner)
		count(&counts.LoseOwner, !gainsOwner && hasOwnerNotIn(obj.OwnerReferences, f.Desired.OwnerReferences))
		count(&counts.GainFinalizer, hasNameNotIn(f.Desired.Finalizers, obj.Finalizers))
		count(&counts.LoseFinalizer, hasNameNotIn(obj.Finalizers, f.Desired.Finalizers))
		count(&counts.OwnerMissing, ownerMissing)
		count(&counts.NoReference, noReference != "")
		count(&counts.Failed, fails)
	}
	if will {
		t.byPartition[to.Partition]++
		if f.Key != "" {
			t.byKey[f.Key]++
		}
	}
	if gainsOwner && t.plan.Total.GainOwner <= namedObjects {
		t.plan.FirstNewOwners = append(t.plan.FirstNewOwners, NewOwner{scan.Name(obj), f.Goal.Claim.String()})
	}
	if claim := f.Goal.Claim; ownerMissing && t.plan.Total.OwnerMissing <= namedObjects {
		t.plan.FirstMissingOwners = append(t.plan.FirstMissingOwners, Dependent{scan.Name(obj), claim.String(), cmp.Or(claim.Illegal, claim.Withheld)})
	}
	if noReference != "" && t.plan.Total.NoReference <= namedObjects {
		t.plan.FirstNoReferences = append(t.plan.FirstNoReferences, Dependent{scan.Name(obj), f.Goal.Claim.String(), noReference})
	}
	if fails && t.plan.Total.Failed <= namedObjects {
		t.plan.FirstFailures = append(t.plan.FirstFailures, Failure{scan.Name(obj), f.Goal.Warnings})
	}
}

// whyNoReference says why an object in scope ends up with no reference to its owner, which exists.
func (t *tally) whyNoReference(f scan.Result) string {
	owner := f.Goal.Owner
	if !f.Goal.InScope || owner == nil || slices.ContainsFunc(f.Desired.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == owner.UID }) {
		return ""
	}
	reason := t.rules.WhyNoReference(f.Object, *f.Goal.Claim, owner.UID)
	switch {
	case reason != "":
		return reason
	case f.Object.Deleting():
		return "it is being deleted"
	case owner.Deleting:
		return "the owner is being deleted"
	default:
		return ""
	}
}

func (t *tally) heaviestKeys() []Key {
	names := slices.SortedFunc(maps.Keys(t.byKey), func(a, b string) int { return cmp.Or(t.byKey[b]-t.byKey[a], cmp.Compare(a, b)) })
	keys := []Key{}
	for _, name := range names[:min(len(names), namedKeys)] {
		keys = append(keys, Key{name, v1alpha1.PartitionOf(name, t.plan.Partitions), t.byKey[name]})
	}
	return keys
}

func count(n *int, counts bool) {
	if counts {
		*n++
	}
}

func hasNameNotIn(names, others []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(others, name) })
}

func hasOwnerNotIn(references, others []metav1.OwnerReference) bool {
	return slices.ContainsFunc(references, func(ref metav1.OwnerReference) bool {
		return !slices.ContainsFunc(others, func(other metav1.OwnerReference) bool { return other.UID == ref.UID })
	})
}
