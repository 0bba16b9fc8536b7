package webhook

import (
	"fmt"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
)

// stampConditions let the API server skip the webhook wherever it would change nothing. That makes
// ordinary updates free, and keeps them working while the server is down.
func stampConditions(rules *stamp.Rules, res *stamp.Resource, serverUser string) []admissionregistrationv1.MatchCondition {
	changes := []string{
		changed("labels", rules.PartitionLabel),
		changed("labels", rules.OwnerLabel),
		fmt.Sprintf("(%s && !(%s == optional.of(%q) && %s == optional.of(%q)))", changed("labels", rules.DrainLabel),
			entry("oldObject", "labels", rules.DrainLabel), v1alpha1.DrainRequested,
			entry("object", "labels", rules.DrainLabel), v1alpha1.DrainReleased),
	}
	for _, key := range []string{rules.ShardLabel, rules.ShardDrainLabel} {
		if key != "" {
			changes = append(changes, fmt.Sprintf("(%s.hasValue() && %s)", entry("oldObject", "labels", rules.PartitionLabel), changed("labels", key)))
		}
	}
	if res.Finalizer != "" {
		changes = append(changes, fmt.Sprintf("(%s && !%s)", hasFinalizer("oldObject", res.Finalizer), hasFinalizer("object", res.Finalizer)))
	}
	if res.RecordCreator {
		changes = append(changes, changed("annotations", v1alpha1.AnnotationCreatedBy))
	}
	if res.NamesOwners() {
		changes = append(changes, referenceChanges(rules))
	}
	return condition("stamps-needed", mayNeedStamps(rules, res), changes, serverUser)
}

// referenceChanges matches an update that leaves the owner label alone, but brings back or alters the
// reference that the label marks, or touches a keep mark.
func referenceChanges(rules *stamp.Rules) string {
	owner := entry("oldObject", "labels", rules.OwnerLabel)
	changes := []string{fmt.Sprintf("object.metadata.?ownerReferences.orValue([]).exists(r, r.?uid == %s && "+
		"!r.?controller.orValue(false) && !r.?blockOwnerDeletion.orValue(false) && !(r in oldObject.metadata.?ownerReferences.orValue([])))", owner)}
	for _, mark := range stamp.KeepMarks {
		changes = append(changes, changed("annotations", mark.Key))
		if mark.AlsoLabel {
			changes = append(changes, changed("labels", mark.Key))
		}
	}
	return fmt.Sprintf("(%s.hasValue() && (%s))", owner, strings.Join(changes, " || "))
}

// mayNeedStamps is false for a new dependent that plainly has no owner and no stamps to lose.
func mayNeedStamps(rules *stamp.Rules, res *stamp.Resource) string {
	if res.CanBeRoot || res.NamesOwners() {
		return "true"
	}
	kinds := make([]string, len(res.Owners))
	for i, owner := range res.Owners {
		kinds[i] = fmt.Sprintf("%q", owner.Kind)
	}
	reasons := []string{
		fmt.Sprintf("object.metadata.?ownerReferences.orValue([]).exists(r, r.kind in [%s])", strings.Join(kinds, ", ")),
		entry("object", "labels", rules.PartitionLabel) + ".hasValue()",
		hasFinalizer("object", v1alpha1.ObjectFinalizer(rules.Ring.Name)),
	}
	if res.RecordCreator {
		reasons = append(reasons, entry("object", "annotations", v1alpha1.AnnotationCreatedBy)+".hasValue()")
	}
	return strings.Join(reasons, " || ")
}

// creatorConditions match a request that sets or changes the creator of an object with no partition.
func creatorConditions(rules *stamp.Rules, serverUser string) []admissionregistrationv1.MatchCondition {
	unplaced := "!" + entry("object", "labels", rules.PartitionLabel) + ".hasValue()"
	return condition("creator-touched",
		entry("object", "annotations", v1alpha1.AnnotationCreatedBy)+".orValue(request.userInfo.username) != request.userInfo.username",
		[]string{unplaced + " && " + changed("annotations", v1alpha1.AnnotationCreatedBy)}, serverUser)
}

// condition is one expression because the API server evaluates every condition of a webhook, even
// after one has turned out false.
func condition(name, onCreate string, changes []string, serverUser string) []admissionregistrationv1.MatchCondition {
	return []admissionregistrationv1.MatchCondition{{
		Name: name,
		Expression: fmt.Sprintf("oldObject == null ? (%s) : ((%s) && !has(oldObject.metadata.deletionTimestamp) && request.userInfo.username != %q)",
			onCreate, strings.Join(changes, " || "), serverUser),
	}}
}

func entry(object, field, key string) string {
	return fmt.Sprintf("%s.metadata.?%s[?%q]", object, field, key)
}

func changed(field, key string) string {
	return entry("object", field, key) + " != " + entry("oldObject", field, key)
}

func hasFinalizer(object, name string) string {
	return fmt.Sprintf("(%q in %s.metadata.?finalizers.orValue([]))", name, object)
}
