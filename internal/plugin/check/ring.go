package check

import (
	"fmt"
	"maps"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/text"
)

const (
	reachQuestion  = "whether the API server reaches the webhook"
	rightsQuestion = "whether the server has its rights"
)

func (s *snapshot) checkRing(ring ringState) []Finding {
	ready := ringstatus.Current(ring.Ring, v1alpha1.ConditionReady)
	if ring.DeletionTimestamp != nil {
		message := "The Ring is being deleted"
		if ringstatus.StateOf(ring.Ring) == ringstatus.Deleting {
			message += ". " + ready.Message
		}
		return []Finding{problemf(installation, nextStep(ring, v1alpha1.ReasonDeleting), "%s", message)}
	}
	var findings []Finding
	switch {
	case ready == nil:
		findings = append(findings, problemf(installation, s.serverLogStep(),
			"No server has acted on this version of the Ring"))
	case ready.Status == metav1.ConditionTrue:
		findings = append(findings, s.checkWebhookConfiguration(ring), s.checkReachability(ring),
			s.unlessStale(okf(rights, "The server reports no missing right"), rightsQuestion))
	case ready.Reason == v1alpha1.ReasonMissingRights:
		findings = append(findings, s.failedCondition(rights, ring, ready))
	default:
		findings = append(findings, s.failedCondition(installation, ring, ready))
	}
	if !isTrue(ready) {
		findings = append(findings, couldNotTell(reachability, Unknown, reachQuestion, "the Ring is not ready", ""))
	}
	findings = slices.Concat(findings, checkQuarantine(ring), s.checkMembers(ring))
	if c := ringstatus.Current(ring.Ring, v1alpha1.ConditionCordoned); isTrue(c) {
		findings = append(findings, Finding{members, Warning, c.Message, "kubectl signet uncordon MEMBER gives it back."})
	}
	findings = slices.Concat(findings, checkErrors(ring), checkOutsideWrites(ring))
	if c := ringstatus.Current(ring.Ring, v1alpha1.ConditionBalanced); isTrue(c) {
		findings = append(findings, s.unlessStale(okf(balance, "%s", c.Message), "whether the load is even"))
	} else if c != nil {
		findings = append(findings, Finding{
			balance, Note, fmt.Sprintf("%s is %s (%s): %s", c.Type, c.Status, c.Reason, c.Message), nextStep(ring, c.Reason),
		})
	}
	if backfilled := ringstatus.Current(ring.Ring, v1alpha1.ConditionBackfilled); isTrue(ready) && !isTrue(backfilled) {
		findings = append(findings, s.checkCondition(objects, ring, v1alpha1.ConditionBackfilled,
			"whether the backfill is done"))
	}
	return findings
}

// checkQuarantine only warns of a quarantine that somebody has asked for.
func checkQuarantine(ring ringState) []Finding {
	c := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionQuarantined)
	switch {
	case !isTrue(c):
		return nil
	case c.Reason == v1alpha1.ReasonRequested:
		return []Finding{{objects, Warning, c.Message, "kubectl signet release TYPE/NAME ends a quarantine."}}
	case !ring.Status.QuarantinedPartitions().IsEmpty():
		return []Finding{problemf(objects, cluster.PartitionStep(ring.Name, "NUMBER"), "In quarantine. %s", c.Message)}
	default:
		return []Finding{problemf(objects, nextStep(ring, c.Reason), "In quarantine. %s", c.Message)}
	}
}

// checkErrors only warns, because the cause is as likely to lie in the objects or in a backend as in the member.
func checkErrors(ring ringState) []Finding {
	const fewestFailures = 20
	var clauses []string
	for _, m := range ring.members {
		if a := m.Activity; a != nil && a.Failed >= fewestFailures && 2*a.Failed > a.Finished {
			clauses = append(clauses, fmt.Sprintf("%d of %d on %s", a.Failed, a.Finished, m.Name))
		}
	}
	if len(clauses) == 0 {
		return nil
	}
	return []Finding{{
		members, Warning, "Most reconciles failed in the last minute: " + text.EnumerateClauses(clauses, namesInMessage),
		"Read that member's log. If the fault is its own, kubectl signet cordon gives its share to the others.",
	}}
}

// isUnfinishedBackfill reports whether a finding says only that a Ring's backfill has work left. The server says that
// of a healthy move as of a stuck one, so the objects have to decide.
func (s *snapshot) isUnfinishedBackfill(f Finding) bool {
	return slices.ContainsFunc(s.rings, func(ring ringState) bool {
		c := ringstatus.Current(ring.Ring, v1alpha1.ConditionBackfilled)
		return c != nil && (c.Reason == v1alpha1.ReasonInProgress || c.Reason == v1alpha1.ReasonWaitingForDrain) &&
			f == s.failedCondition(objects, ring, c)
	})
}

func (s *snapshot) checkWebhookConfiguration(ring ringState) Finding {
	if s.configsErr != nil {
		return unreadable(installation, "whether the webhook configuration is in place", s.configsErr)
	}
	name := ring.Name + "." + v1alpha1.Domain
	nextStep := "A running server restores it. If one is running, exempt " + name + " from whatever edits or prunes it."
	at := slices.IndexFunc(s.configs,
		func(c admissionregistrationv1.MutatingWebhookConfiguration) bool { return c.Name == name })
	if at < 0 {
		return problemf(installation, nextStep, "The webhook configuration %s is missing, so nothing is stamped at admission",
			name)
	}
	if missing := resourcesWithoutWebhook(ring.Ring, s.configs[at].Webhooks); len(missing) > 0 {
		return problemf(installation, nextStep, "The webhook configuration %s leaves out %s", name,
			text.Enumerate(missing, namesInMessage))
	}
	if s.leader.State.Dead() && ring.Spec.FailurePolicy == v1alpha1.FailurePolicyFail {
		return problemf(installation,
			"To let them through until a server is back: kubectl delete mutatingwebhookconfiguration "+name,
			"The Ring has failurePolicy Fail, so creates in its scope are refused unless some replica still answers")
	}
	return okf(installation, "The webhook configuration %s is in place", name)
}

func resourcesWithoutWebhook(ring *v1alpha1.Ring, hooks []admissionregistrationv1.MutatingWebhook) (names []string) {
	for _, res := range ring.Spec.Resources {
		matches := func(rule admissionregistrationv1.RuleWithOperations) bool {
			return slices.Contains(rule.APIGroups, res.Group) && slices.Contains(rule.Resources, res.Resource)
		}
		if !slices.ContainsFunc(hooks, func(hook admissionregistrationv1.MutatingWebhook) bool {
			return slices.ContainsFunc(hook.Rules, matches)
		}) {
			names = append(names, res.GroupResource().String())
		}
	}
	return names
}

func (s *snapshot) checkReachability(ring ringState) Finding {
	if meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReachable) == nil {
		return couldNotTell(reachability, Skipped, reachQuestion, "the server has not written the Reachable condition",
			"If this lasts, read the log of the server's leader.")
	}
	return s.checkCondition(reachability, ring, v1alpha1.ConditionReachable, reachQuestion)
}

// checkCondition turns one of the Ring's conditions into a finding. question says what the condition tells.
func (s *snapshot) checkCondition(area Area, ring ringState, conditionType, question string) Finding {
	switch condition := ringstatus.Current(ring.Ring, conditionType); {
	case condition == nil && s.leader.State.Dead():
		return s.unlessStale(Finding{Area: area}, question)
	case condition == nil:
		return problemf(area, s.serverLogStep(), "The server has not said %s, for this version of the Ring", question)
	case condition.Status == metav1.ConditionTrue:
		return s.unlessStale(okf(area, "%s", condition.Message), question)
	default:
		return s.failedCondition(area, ring, condition)
	}
}

// unlessStale returns a good finding only if a server is known to be updating the status that it came from.
func (s *snapshot) unlessStale(good Finding, question string) Finding {
	switch {
	case s.leader.State == cluster.Live:
		return good
	case s.leader.State.Dead():
		return couldNotTell(good.Area, Unknown, question, "the Ring's status is stale", "")
	default:
		return couldNotTell(good.Area, Unknown, question, "the Ring's status may be stale", "")
	}
}

// failedCondition returns the finding for a condition that is False or Unknown.
func (s *snapshot) failedCondition(area Area, ring ringState, c *metav1.Condition) Finding {
	if c.Status == metav1.ConditionUnknown {
		return couldNotTell(area, Unknown, "whether the Ring is "+c.Type, c.Message, s.serverLogStep())
	}
	return problemf(area, nextStep(ring, c.Reason), "%s is %s (%s): %s", c.Type, c.Status, c.Reason, c.Message)
}

// checkMembers reads the Leases as well as the conditions, because members renew them even with no server.
func (s *snapshot) checkMembers(ring ringState) (findings []Finding) {
	const aliveQuestion = "whether the members are alive"
	var dead, unserved []string
	namesByProblem, steps := map[string][]string{}, map[string]string{}
	for _, member := range ring.members {
		switch {
		case member.State.Dead():
			dead = append(dead, member.Name)
		case member.Problem != "":
			namesByProblem[member.Problem] = append(namesByProblem[member.Problem], member.Name)
			steps[member.Problem] = stepForProblem(ring, member)
		case !member.Unserved.IsEmpty():
			unserved = append(unserved,
				fmt.Sprintf("%s is not working on %s", member.Name, text.Count(member.Unserved.Len(), "partition")))
		}
	}

	// The condition is left out if the Leases give the same problems, because they give them in full. It is also left out
	// if it is true and they contradict it.
	switch reason := ringstatus.Reason(ring.Ring, v1alpha1.ConditionAssigned); {
	case reason == v1alpha1.ReasonMemberNotServing && len(namesByProblem) > 0:
	case (reason == v1alpha1.ReasonNotServed || reason == v1alpha1.ReasonAllAssigned) && len(unserved) > 0:
	default:
		findings = append(findings, s.checkCondition(members, ring, v1alpha1.ConditionAssigned,
			"whether every partition has a holder"))
	}
	if len(unserved) > 0 {
		findings = append(findings, problemf(members, cluster.UnservedStep, "Granted but not served: %s",
			text.EnumerateClauses(unserved, namesInMessage)))
	}
	if c := ringstatus.Current(ring.Ring, v1alpha1.ConditionLeasesValid); c != nil && !isTrue(c) {
		findings = append(findings, s.failedCondition(members, ring, c))
	}
	for _, problem := range slices.Sorted(maps.Keys(namesByProblem)) {
		findings = append(findings, problemf(members, steps[problem],
			"%s cannot serve: %s", text.Enumerate(namesByProblem[problem], namesInMessage), problem))
	}

	switch {
	case ring.membersErr != nil:
		findings = append(findings, unreadable(members, aliveQuestion, ring.membersErr))
	case len(membership.Of(ring.Ring).Names) > 0 && ring.Spec.Members.Liveness == nil:
		findings = append(findings, couldNotTell(members, Skipped, aliveQuestion,
			"the Ring lists its shards by name, and has no members.liveness", ""))
	case len(dead) > 0 && ring.Spec.Members.Liveness != nil:
		if ringstatus.Reason(ring.Ring, v1alpha1.ConditionAssigned) != v1alpha1.ReasonShardDown {
			findings = append(findings, problemf(members, nextStep(ring, v1alpha1.ReasonShardDown), "These shards are down: %s",
				text.Enumerate(dead, namesInMessage)))
		}
	case len(dead) > 0:
		findings = append(findings, problemf(members,
			"Look at those members' Pods. A running server hands their partitions on within the Lease's duration.",
			"The table names %s with no live Lease: %s", text.Count(len(dead), "member"), text.Enumerate(dead, namesInMessage)))
	case len(ring.members) > 0 && len(namesByProblem) == 0:
		findings = append(findings, okf(members, "%s with a live Lease", text.Count(len(ring.members), "member")))
	}
	return findings
}
