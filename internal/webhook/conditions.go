package webhook

import (
	"fmt"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
)

// stampCondition lets the API server skip the webhook wherever it would change nothing. That makes
// ordinary updates free, and keeps them working while the server is down.
func stampCondition(rules *stamp.Rules, res *stamp.Resource, serverUser string) string {
	answersDrain := fmt.Sprintf("%s == optional.of(%q) && %s == optional.of(%q)",
		entry("oldObject", "labels", rules.DrainLabel), v1alpha1.DrainRequested, entry("object", "labels", rules.DrainLabel),
		v1alpha1.DrainReleased)
	changes := []string{
		changed("labels", rules.PartitionLabel), allOf(changed("labels", rules.DrainLabel), not(answersDrain)),
	}
	for _, key := range rules.OwnerLabels[:max(1, len(res.NamedOwners()))] {
		changes = append(changes, changed("labels", key))
	}
	for _, key := range []string{rules.ShardLabel, rules.ShardDrainLabel} {
		if key != "" {
			changes = append(changes, allOf(entry("oldObject", "labels", rules.PartitionLabel)+".hasValue()",
				changed("labels", key)))
		}
	}
	if res.Finalizer != "" {
		changes = append(changes, allOf(hasFinalizer("oldObject", res.Finalizer), not(hasFinalizer("object", res.Finalizer))))
	}
	if res.RecordCreator {
		changes = append(changes, changed("annotations", v1alpha1.AnnotationCreatedBy))
	}
	return byOperation(mayNeedStamps(rules, res), allOf(anyOf(changes...), not(sentBy(serverUser))))
}

// mayNeedStamps is false for a new dependent that plainly has no owner and no stamps to lose.
func mayNeedStamps(rules *stamp.Rules, res *stamp.Resource) string {
	if res.CanBeRoot || res.NamesOwners() {
		return "true"
	}
	reasons := []string{
		hasReference("object", "r", isToKindOf(res.Owners)),
		entry("object", "labels", rules.PartitionLabel) + ".hasValue()",
		hasFinalizer("object", v1alpha1.ObjectFinalizer(rules.Ring.Name)),
	}
	if res.RecordCreator {
		reasons = append(reasons, creator+".hasValue()")
	}
	return anyOf(reasons...)
}

// isToKindOf tests the reference r.
func isToKindOf(owners []*stamp.Resource) string {
	kinds := make([]string, len(owners))
	for i, owner := range owners {
		kinds[i] = owner.Kind
	}
	return isOneOf(`r.?kind.orValue("")`, kinds...)
}

var (
	creator        = entry("object", "annotations", v1alpha1.AnnotationCreatedBy)
	creatorChanged = changed("annotations", v1alpha1.AnnotationCreatedBy)
	namesAnother   = allOf(creator+".hasValue()", creator+" != request.userInfo.?username")
)

// creatorCondition matches a request that sets or changes the creator of an object with no partition.
func creatorCondition(rules *stamp.Rules, serverUser string) string {
	return byOperation(namesAnother,
		allOf(creatorChanged, not(entry("object", "labels", rules.PartitionLabel)+".hasValue()"), not(sentBy(serverUser))))
}
