package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/lineage"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/table"
)

// A plan names only this many keys, and this many objects in each list. It still counts them all.
const (
	namedKeys    = 5
	namedObjects = 20
)

// count counts what would change under a table.
func (ch change) count(ctx context.Context, table table.Table, source scan.Source) (*counter, error) {
	rules := ch.rules
	var status v1alpha1.RingStatus
	if !ch.assumed { // Made-up members stay out of the table, so that shard labels stay as they are.
		table.Write(&status)
	}
	c := &counter{
		rules: rules, byKey: map[string]int{}, byPlaceBefore: map[membership.Place]int{}, moves: map[move]int{},
		waits: waits{},
	}
	c.plan = Ring{Name: rules.Ring.Name, Partitions: int(rules.Ring.Spec.Partitions), MembersAssumed: ch.assumed}
	for _, res := range rules.Resources {
		c.plan.Resources = append(c.plan.Resources, Resource{Resource: res.GroupResource().String()})
	}
	c.leftOut = lineage.NewFinder(rules, ch.catalog)
	held := newHeldFinder(ch.objects)
	err := scan.Walk(ctx, stamp.Stamper{Rules: rules, Shards: rules.Shards(&status)}, source, func(result scan.Result) {
		c.add(result)
		c.leftOut.Add(result)
		held.add(ctx, result)
	})
	held.finish(&c.plan, rules.Resources)
	return c, err
}

type counter struct {
	rules         *stamp.Rules
	plan          Ring
	byPartition   [v1alpha1.MaxPartitions]int
	byKey         map[string]int
	byPlaceBefore map[membership.Place]int
	moves         map[move]int
	waits         waits
	leftOut       *lineage.Finder
}

// move is a change of partition.
type move struct{ from, to int }

func (c *counter) add(result scan.Result) {
	obj := result.Object
	from, wasInScope := c.rules.PlaceOf(obj.Labels)
	to, inScope := c.rules.PlaceOf(result.Desired.Labels)
	gainsOwner := hasOwnerNotIn(result.Desired.OwnerReferences, obj.OwnerReferences)
	ownerMissing := inScope && result.Goal.Claim != nil && result.Goal.Owner == nil
	noReference := c.whyNoReference(result)
	fails := len(result.Goal.FailedExpressions) > 0
	shared := !inScope && scan.SharesUnstamped(c.rules.Ring, obj.Resource)
	resource := &c.plan.Resources[slices.Index(c.rules.Resources, obj.Resource)]
	for _, counts := range []*Counts{&resource.Counts, &c.plan.Total} {
		counts.Objects++
		countIf(&counts.InScope, inScope)
		countIf(&counts.GainStamp, inScope && !wasInScope)
		countIf(&counts.LoseStamp, wasInScope && !inScope)
		countIf(&counts.Move, inScope &&
			((wasInScope && from.Partition != to.Partition) || (from.Shard != "" && from.Shard != to.Shard)))
		countIf(&counts.GainOwner, gainsOwner)
		countIf(&counts.LoseOwner, !gainsOwner && hasOwnerNotIn(obj.OwnerReferences, result.Desired.OwnerReferences))
		countIf(&counts.GainFinalizer, hasNameNotIn(result.Desired.Finalizers, obj.Finalizers))
		countIf(&counts.LoseFinalizer, hasNameNotIn(obj.Finalizers, result.Desired.Finalizers))
		countIf(&counts.OwnerMissing, ownerMissing)
		countIf(&counts.NoReference, noReference != "")
		countIf(&counts.Failed, fails)
		countIf(&counts.Shared, shared)
	}
	countIf(&c.plan.Rewritten, !obj.Carries(result.Desired))
	if wasInScope {
		c.byPlaceBefore[from]++
		if inScope && from.Partition != to.Partition {
			c.moves[move{from.Partition, to.Partition}]++
		}
	}
	if inScope {
		c.waits.add(obj, obj.Labels[c.rules.ShardLabel])
		c.byPartition[to.Partition]++
		if result.Key != "" {
			c.byKey[result.Key]++
		}
	}
	if gainsOwner && c.plan.Total.GainOwner <= namedObjects {
		c.plan.FirstNewOwners = append(c.plan.FirstNewOwners, Dependent{
			Object: scan.Name(obj), Owner: result.Goal.Claim.String(),
		})
	}
	if claim := result.Goal.Claim; ownerMissing && c.plan.Total.OwnerMissing <= namedObjects {
		c.plan.FirstMissingOwners = append(c.plan.FirstMissingOwners, Dependent{
			scan.Name(obj), claim.String(), cmp.Or(claim.Illegal, claim.Withheld),
		})
	}
	if noReference != "" && c.plan.Total.NoReference <= namedObjects {
		c.plan.FirstNoReferences = append(c.plan.FirstNoReferences, Dependent{
			scan.Name(obj), result.Goal.Claim.String(), noReference,
		})
	}
	if fails && c.plan.Total.Failed <= namedObjects {
		c.plan.FirstFailures = append(c.plan.FirstFailures, Failure{scan.Name(obj), result.Goal.Warnings})
	}
}

// whyNoReference says why an object in scope ends up with no reference to its owner, which exists.
func (c *counter) whyNoReference(result scan.Result) string {
	owner := result.Goal.Owner
	if !result.Goal.InScope || owner == nil ||
		slices.ContainsFunc(result.Desired.OwnerReferences, func(ref metav1.OwnerReference) bool {
			return ref.UID == owner.UID
		}) {
		return ""
	}
	switch reason := c.rules.WhyNoReference(result.Object, *result.Goal.Claim, owner.UID); {
	case reason != "":
		return reason
	case result.Object.Deleting():
		return "it is being deleted"
	case owner.Deleting:
		return "the owner is being deleted"
	default:
		return ""
	}
}

// leftOutWarnings names the objects that would get no stamp although an owner gets one.
func (c *counter) leftOutWarnings(ctx context.Context, source scan.Source) (warnings []string) {
	groups, errs := c.leftOut.Finish(ctx, source)
	for _, group := range groups {
		warnings = append(warnings, fmt.Sprintf("The Ring would leave %s. To include them, %s.", group, group.Advice))
	}
	for _, err := range errs {
		warnings = append(warnings, fmt.Sprintf("Could not tell whether every object with a stamped owner gets a stamp: %v",
			err))
	}
	return warnings
}

func (c *counter) heaviestKeys() []Key {
	heavierFirst := func(a, b Key) int { return cmp.Or(b.Objects-a.Objects, cmp.Compare(a.Key, b.Key)) }
	keys := []Key{}
	for name, objects := range c.byKey {
		key := Key{Key: name, Objects: objects}
		if at, _ := slices.BinarySearchFunc(keys, key, heavierFirst); at < namedKeys {
			key.Partition = c.rules.Keys.PartitionOf(name)
			keys = slices.Insert(keys, at, key)
			keys = keys[:min(len(keys), namedKeys)]
		}
	}
	return keys
}

func countIf(n *int, condition bool) {
	if condition {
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
