package webhook

import (
	"fmt"
	"slices"
	"strings"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
)

// sentByKubernetes is true of the controller manager, whether or not each controller has an account of its own.
const sentByKubernetes = `request.userInfo.?username.orValue("").matches(` +
	`"^system:(kube-controller-manager|serviceaccount:kube-system:(.+-controller|` +
	`(generic|pod)-garbage-collector|persistent-volume-binder|` +
	`horizontal-pod-autoscaler|root-ca-cert-publisher|bootstrap-signer|(legacy-service-account-)?token-cleaner))$")`

// These test the reference r.
var (
	isPlain  = "!r.?controller.orValue(false) && !r.?blockOwnerDeletion.orValue(false)"
	isStored = hasReference("oldObject", "o",
		"o.?uid == r.?uid && o.?name == r.?name && o.?kind == r.?kind && o.?apiVersion == r.?apiVersion")
)

// isMarked is true if one of an object's owner labels holds the UID of the reference r.
func isMarked(rules *stamp.Rules, object string) string {
	return holdsUID(object, fmt.Sprintf("k.startsWith(%q)", rules.OwnerLabels[0]))
}

func holdsUID(object, keyTest string) string {
	return fmt.Sprintf("%s.metadata.?labels.orValue({}).exists(k, %s && %[1]s.metadata.labels[?k] == r.?uid)",
		object, keyTest)
}

// bringsOrEnds matches a request that brings or alters a plain reference, or keeps one while reasonsChange. It looks
// only at the references for which isNew holds in a create, or isOld in an update.
func bringsOrEnds(isNew, isOld, reasonsChange string) string {
	return byOperation(
		hasReference("object", "r", allOf(isPlain, isNew)),
		hasReference("object", "r", allOf(isPlain, isOld, anyOf(not(isStored), reasonsChange))))
}

func risksOwnReference(rules *stamp.Rules, reasonsChange string) string {
	return bringsOrEnds(isMarked(rules, "object"), anyOf(isMarked(rules, "object"), isMarked(rules, "oldObject")),
		reasonsChange)
}

// guardCondition matches the requests that could lose data or forge a creator if they went ahead without the server.
func guardCondition(rules *stamp.Rules, res *stamp.Resource, serverUser string) string {
	var risks []string
	if res.NamesOwners() {
		risks = append(risks, risksOwnReference(rules, reasonsChange(rules, res)))
	}
	if res.RecordCreator {
		forges := fmt.Sprintf("(oldObject == null ? %s : %s)", namesAnother, allOf(creator+".hasValue()", creatorChanged))
		// A controller copies its own object's annotations to that object's children, and must not be stopped.
		isController := allOf(hasReference("object", "r", "r.?controller.orValue(false)"),
			fmt.Sprintf(`authorizer.group(%q).resource(%q).check("update").allowed()`, res.Group, res.Resource))
		risks = append(risks, allOf(forges, not(isController)))
	}
	return allOf(anyOf(risks...), not(sentBy(serverUser)), not(sentByKubernetes))
}

// copyCondition matches a reference of Signet's that is brought to a resource which has no guard for that.
func copyCondition(rules *stamp.Rules, guarded []string, serverUser string) string {
	return allOf(not(isOneOf(`request.resource.?group.orValue("") + "/" + request.resource.resource`, guarded...)),
		risksOwnReference(rules, "false"), not(sentBy(serverUser)), not(sentByKubernetes))
}

// referenceCondition is guardCondition for any reference that may be Signet's, from anyone. Most are not, so it cannot
// fail closed.
func referenceCondition(rules *stamp.Rules, res *stamp.Resource, serverUser string) string {
	// Without this, an object that one Ring has just stamped would cost a call for each other Ring.
	ofAnotherRing := holdsUID("object",
		fmt.Sprintf("k.contains(%q) && !k.startsWith(%q)", v1alpha1.OwnerLabel(""), rules.OwnerLabels[0]))
	mayBeOurs := allOf(isToKindOf(res.NamedOwners()), not(ofAnotherRing))
	return allOf(bringsOrEnds(mayBeOurs, mayBeOurs, reasonsChange(rules, res)), not(sentBy(serverUser)))
}

// collectionCondition matches the garbage collector's deletions, which always name the object's UID.
func collectionCondition(serverUser string) string {
	return allOf("request.?options.?preconditions.?uid.hasValue()", "!request.?dryRun.orValue(false)",
		"oldObject != null && !has(oldObject.metadata.deletionTimestamp)", not(sentBy(serverUser)))
}

// reasonsChange is true of an update that may end the reason for a reference. It compares the fields that the
// nameExpressions read, because an expression itself can fail.
func reasonsChange(rules *stamp.Rules, res *stamp.Resource) string {
	var changes []string
	for _, field := range res.NameFields() {
		changes = append(changes, fieldChanges(rules, field)...)
	}
	for _, mark := range stamp.Marks {
		gained := func(field string) string {
			return allOf(changed(field, mark.Key),
				fmt.Sprintf(`%s.orValue("").matches(%q)`, entry("object", field, mark.Key), mark.Value))
		}
		if mark.Annotation {
			changes = append(changes, gained("annotations"))
		}
		if mark.Label {
			changes = append(changes, gained("labels"))
		}
	}
	return anyOf(changes...)
}

// fieldChanges returns the tests of which one is true if an update changes a field, as expressions see it.
func fieldChanges(rules *stamp.Rules, field stamp.Field) []string {
	switch {
	case len(field) == 0:
		return append(fieldChanges(rules, stamp.Field{"metadata"}), mapsDiffer("%s", isOneOf("k", "metadata", "status")))
	case field[0] == "status" || field[0] == "kind":
		return nil
	case field[0] != "metadata":
		return []string{valueAt("object", field) + " != " + valueAt("oldObject", field)}
	case len(field) == 1:
		var changes []string
		for _, name := range []string{"labels", "annotations", "ownerReferences", "generateName"} {
			changes = append(changes, fieldChanges(rules, stamp.Field{"metadata", name})...)
		}
		return changes
	case field[1] == "ownerReferences" || field[1] == "generateName":
		return []string{fmt.Sprintf("object.metadata.?%s != oldObject.metadata.?%[1]s", field[1])}
	case !slices.Contains([]string{"labels", "annotations"}, field[1]):
		return nil // The others never change, or are not shown.
	case len(field) > 2:
		return []string{changed(field[1], field[2])}
	default:
		isStamp := anyOf(fmt.Sprintf("k.contains(%q)", "."+v1alpha1.Domain+"/"),
			isOneOf("k", v1alpha1.AnnotationCreatedBy, rules.ShardLabel, rules.ShardDrainLabel))
		return []string{mapsDiffer("%s.metadata.?"+field[1]+".orValue({})", isStamp)}
	}
}

// mapsDiffer compares a map of both objects, given as a format for the object's name, apart from each key k that is
// ignored.
func mapsDiffer(format, ignored string) string {
	after, before := fmt.Sprintf(format, "object"), fmt.Sprintf(format, "oldObject")
	return anyOf(
		fmt.Sprintf("%s.exists(k, !%s && %[1]s[?k] != %[3]s[?k])", after, ignored, before),
		fmt.Sprintf("%s.exists(k, !%s && !%s[?k].hasValue())", before, ignored, after))
}

// valueAt is the optional value of a field. It stops at a list, in which looking up a name would fail.
func valueAt(object string, field stamp.Field) string {
	steps := []string{"optional.of(dyn(" + object + "))"}
	for _, name := range field {
		steps = append(steps, fmt.Sprintf("optFlatMap(v, type(v) == list ? optional.of(dyn(v)) : dyn(v)[?%q])", name))
	}
	return strings.Join(steps, ".")
}
