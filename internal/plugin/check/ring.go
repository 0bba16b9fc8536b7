package check

import (
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/text"
	"github.com/signet-k8s/signet/internal/ringstatus"
)

const (
	reachQuestion  = "whether the API server reaches the webhook"
	rightsQuestion = "whether the server has its rights"
)

func (s *snapshot) judgeRing(ring ringState) []Finding {
	ready := ringstatus.Current(ring.Ring, v1alpha1.ConditionReady)
	if ring.DeletionTimestamp != nil {
		message := "The Ring is being deleted"
		if ready != nil && ready.Reason == v1alpha1.ReasonDeleting {
			message += ". " + ready.Message
		}
		return []Finding{problemf(installation, nextStep(ring, v1alpha1.ReasonDeleting), "%s", message)}
	}
	var findings []Finding
	switch {
	case ready == nil:
		findings = append(findings, problemf(installation, s.readLog(), "No server has acted on this version of the Ring"))
	case ready.Status == metav1.ConditionTrue:
		findings = append(findings, s.judgeConfiguration(ring), s.judgeReachability(ring),
			s.ifFresh(okf(rights, "The server reports no missing right"), rightsQuestion))
	case ready.Reason == v1alpha1.ReasonMissingRights:
		findings = append(findings, s.judgeUntrue(rights, ring, ready))
	default:
		findings = append(findings, s.judgeUntrue(installation, ring, ready))
	}
	if !isTrue(ready) {
		findings = append(findings, couldNotTell(reachability, Unknown, reachQuestion, "the Ring is not ready", ""))
	}
	findings = append(findings, s.judgeMembers(ring)...)
	if backfilled := ringstatus.Current(ring.Ring, v1alpha1.ConditionBackfilled); isTrue(ready) && !isTrue(backfilled) {
		findings = append(findings, s.judgeCondition(objects, ring, v1alpha1.ConditionBackfilled, "whether the backfill is done"))
	}
	return findings
}

func (s *snapshot) judgeConfiguration(ring ringState) Finding {
	if s.configsErr != nil {
		return unreadable(installation, "whether the webhook configuration is in place", s.configsErr)
	}
	name := ring.Name + "." + v1alpha1.Domain
	nextStep := "A running server restores it. If one is running, exempt " + name + " from whatever edits or prunes it."
	at := slices.IndexFunc(s.configs, func(c admissionregistrationv1.MutatingWebhookConfiguration) bool { return c.Name == name })
	if at < 0 {
		return problemf(installation, nextStep, "The webhook configuration %s is missing, so nothing is stamped at admission", name)
	}
	if missing := uncovered(ring.Ring, s.configs[at].Webhooks); len(missing) > 0 {
		return problemf(installation, nextStep, "The webhook configuration %s leaves out %s", name, text.Enumerate(missing, namesInMessage))
	}
	if s.leader.State.Dead() && ring.Spec.FailurePolicy == v1alpha1.FailurePolicyFail {
		return problemf(installation, "To let them through until a server is back: kubectl delete mutatingwebhookconfiguration "+name,
			"The Ring has failurePolicy Fail, so creates in its scope are refused unless some replica still answers")
	}
	return okf(installation, "The webhook configuration %s is in place", name)
}

// uncovered returns the Ring's resources that no webhook is called for.
func uncovered(ring *v1alpha1.Ring, hooks []admissionregistrationv1.MutatingWebhook) (names []string) {
	var rules []admissionregistrationv1.RuleWithOperations
	for _, hook := range hooks {
		rules = append(rules, hook.Rules...)
	}
	for _, res := range ring.Spec.Resources {
		if !slices.ContainsFunc(rules, func(rule admissionregistrationv1.RuleWithOperations) bool {
			return slices.Contains(rule.APIGroups, res.Group) && slices.Contains(rule.Resources, res.Resource)
		}) {
			names = append(names, res.GroupResource().String())
		}
	}
	return names
}

func (s *snapshot) judgeReachability(ring ringState) Finding {
	if meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReachable) == nil {
		return couldNotTell(reachability, Skipped, reachQuestion, "the server has not written the Reachable condition",
			"If this lasts, the server is too old to probe its webhook: upgrade it.")
	}
	return s.judgeCondition(reachability, ring, v1alpha1.ConditionReachable, reachQuestion)
}

// judgeCondition passes on the server's own answer to a question.
func (s *snapshot) judgeCondition(area Area, ring ringState, conditionType, question string) Finding {
	switch condition := ringstatus.Current(ring.Ring, conditionType); {
	case condition == nil && s.leader.State.Dead():
		return s.ifFresh(Finding{Area: area}, question)
	case condition == nil:
		return problemf(area, s.readLog(), "The server has not said %s, for this version of the Ring", question)
	case condition.Status == metav1.ConditionTrue:
		return s.ifFresh(okf(area, "%s", condition.Message), question)
	default:
		return s.judgeUntrue(area, ring, condition)
	}
}

// ifFresh withholds good news from a Ring's status unless a server is known to be writing it.
func (s *snapshot) ifFresh(good Finding, question string) Finding {
	switch {
	case s.leader.State == cluster.Live:
		return good
	case s.leader.State.Dead():
		return couldNotTell(good.Area, Unknown, question, "the Ring's status is stale", "")
	default:
		return couldNotTell(good.Area, Unknown, question, "the Ring's status may be stale", "")
	}
}

func (s *snapshot) readLog() string {
	if s.leader.State.Dead() {
		return "Start the server."
	}
	return fmt.Sprintf("Read the server's log: kubectl -n %s logs -l app.kubernetes.io/name=signet --tail=100", s.serverNamespace())
}

// judgeUntrue reports a condition that is false, or on which the server itself could not tell.
func (s *snapshot) judgeUntrue(area Area, ring ringState, c *metav1.Condition) Finding {
	if c.Status == metav1.ConditionUnknown {
		return couldNotTell(area, Unknown, "whether the Ring is "+c.Type, c.Message, s.readLog())
	}
	return problemf(area, nextStep(ring, c.Reason), "%s is %s (%s): %s", c.Type, c.Status, c.Reason, c.Message)
}

func isTrue(c *metav1.Condition) bool { return c != nil && c.Status == metav1.ConditionTrue }
