package check

import (
	"fmt"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
)

// nextStep says what to do about the reason of a condition that is not true.
func nextStep(ring ringState, reason string) string {
	printRoles := fmt.Sprintf("kubectl get ring %s -o yaml | kubectl signet rbac -f -", ring.Name)
	memberAccount := ""
	if membership.Of(ring.Ring).NeedsRole() {
		memberAccount = " --service-account NAMESPACE:NAME"
	}
	switch reason {
	case v1alpha1.ReasonCannotTell:
		return "The server keeps trying. If discovery fails, look for an API that is not available: kubectl get apiservices"
	case v1alpha1.ReasonInvalidSpec:
		return "Fix the field that is named. kubectl signet plan -f ring.yaml tries the edit."
	case v1alpha1.ReasonResourceNotFound:
		return "Install the resource's CRD, or fix its name. The Ring then starts by itself."
	case v1alpha1.ReasonMissingRights:
		return "Grant them. This prints the roles to apply: " + printRoles
	case v1alpha1.ReasonLabelClaimed:
		return "Take the resource out of one of the two Rings, or delete one."
	case v1alpha1.ReasonRegistrationFailed:
		return "Remove what refuses the webhook configuration, such as a policy or a missing right. The server keeps trying."
	case v1alpha1.ReasonDeleting:
		return "Wait while its stamps come off, or finish that with kubectl signet cleanup " + ring.Name + "."

	case v1alpha1.ReasonCallFailed:
		return "Check that the Service signet-webhook has endpoints, that no firewall or NetworkPolicy keeps the API " +
			"server " +
			"from the server's port 9443, and that the certificate is valid. With --webhook-url, check that address."
	case v1alpha1.ReasonNotCalled:
		return fmt.Sprintf("See whether something edits kubectl get mutatingwebhookconfiguration %s.%s, and that the API "+
			"server "+
			"runs the MutatingAdmissionWebhook plugin.", ring.Name, v1alpha1.Domain)
	case v1alpha1.ReasonNotRegistered:
		return "Run this again: the webhook is probed once the Ring is ready."

	case v1alpha1.ReasonNoMembers:
		if isTrue(ringstatus.Current(ring.Ring, v1alpha1.ConditionCordoned)) {
			return "Run kubectl signet uncordon for a member, or start another."
		}
		if ring.Spec.Members.Namespace == "" {
			return "The server joins once it runs and the Ring has been ready. If both are so, read its log."
		}
		return "Start the controller, which must keep its Lease in namespace " + ring.Spec.Members.Namespace +
			". If it runs, read its log."
	case v1alpha1.ReasonPoolEmpty:
		return cluster.EmptyPoolStep(ring.Ring)
	case v1alpha1.ReasonHandingOver:
		return "If this lasts, the member that is named has a reconcile that does not return: restart it."
	case v1alpha1.ReasonLeaseVanished:
		return "Wait for the Lease's duration. If this recurs, find what deletes the Leases."
	case v1alpha1.ReasonMemberNotServing:
		return "Fix what the member reports; its log has more. If an object is the cause, kubectl signet quarantine " +
			"TYPE/NAME keeps every member off it. If it lacks a right, this prints its roles: " + printRoles + memberAccount
	case v1alpha1.ReasonCrashes, v1alpha1.ReasonBlocks:
		return cluster.QuarantineStep
	case v1alpha1.ReasonUndecodable:
		return "Mend the object. Its holder's log says what does not fit."
	case v1alpha1.ReasonWithheld:
		return "A search ends by itself within minutes. For a partition in quarantine: " +
			cluster.PartitionStep(ring.Name, "NUMBER")
	case v1alpha1.ReasonFailingReconciles:
		return "Read those members' logs. If all of them fail, look at what they depend on. If one does, " +
			"kubectl signet cordon gives its share to the others at once."
	case v1alpha1.ReasonNotServed:
		return cluster.UnservedStep
	case v1alpha1.ReasonShardDown:
		return cluster.ShardDownStep
	case v1alpha1.ReasonObjectsUnheld:
		return "Add what the message says: kubectl edit ring " + ring.Name +
			". kubectl signet explain TYPE/NAME says why an object is left out. " +
			"If nobody should reconcile those objects, set whenUnowned: Share on their resource."
	case v1alpha1.ReasonNotRenewed:
		return cluster.LapsedLeaseStep
	case v1alpha1.ReasonMalformedLease:
		return "Fix or delete those Leases. For a pool that the Ring lacks, add it to spec.placement.pools, correct the " +
			"member's SIGNET_POOL, or stop the member."

	case v1alpha1.ReasonUneven:
		return "Wait a few rounds; kubectl signet status " + ring.Name +
			" --watch shows them. If it lasts, the keys are too few or too big to spread evenly."
	case v1alpha1.ReasonUncertain:
		return "Wait a few rounds. If it lasts, make spec.placement.interval a multiple of the controller's resync period, " +
			"or else much longer."
	case v1alpha1.ReasonKeyTooBig:
		return "None, if its member keeps up. Otherwise try a pin or another key with kubectl signet plan -f ring.yaml."
	case v1alpha1.ReasonNotMeasured:
		if !membership.Of(ring.Ring).AnswersTables {
			return "Wait for the first count. If the message has an error, remove what keeps the server from listing the " +
				"objects."
		}
		return "Wait for the members' next renewals. If it lasts, they do not set " + v1alpha1.AnnotationLoad +
			" on their Leases."

	case v1alpha1.ReasonInProgress:
		return "Wait, or set a pace with the server's --backfill-rate. kubectl signet status " + ring.Name +
			" --watch shows the progress."
	case v1alpha1.ReasonWaitingForDrain:
		if len(ring.Spec.Members.Names) > 0 {
			return "Wait: members.moveTimeout ends it. If the shard that is named has stopped, start it. " +
				"If the object is in fact idle or ready, correct its busyExpression or readyExpression."
		}
		return drainStep
	case v1alpha1.ReasonFailing:
		return "Remove what refuses the server's requests. Often that is an admission policy, or a right that was " +
			"taken away. " +
			"For the API server's own words, patch such an object with --dry-run=server and --as the server's ServiceAccount."
	case v1alpha1.ReasonContested:
		return "Stop the other writer, or take the objects out of the Ring."
	case v1alpha1.ReasonHeldBack:
		return fmt.Sprintf(
			"Do as the message says. To list more of the objects: kubectl get ring %s -o yaml | kubectl signet plan -f -",
			ring.Name,
		)
	case v1alpha1.ReasonSuspended:
		return "Run this again: the backfill starts once the Ring is ready."
	default:
		return "Act on the message. kubectl signet status " + ring.Name + " shows more."
	}
}

const drainStep = "kubectl signet explain TYPE/NAME names the holder. Read its log, or restart it."

func (s *snapshot) serverLogStep() string {
	if s.leader.State.Dead() {
		return "Start the server."
	}
	return fmt.Sprintf("Read the server's log: kubectl -n %s logs -l app.kubernetes.io/name=signet --tail=100",
		s.serverNamespace())
}

func finalizerStep(rules *stamp.Rules) string {
	if rules.Members.ServerReconciles {
		return "The server must be running, and no admission policy may refuse the removal of " +
			v1alpha1.ObjectFinalizer(rules.Ring.Name) + "."
	}
	return "The finalizer is your controller's: read the log of the holder, which kubectl signet explain TYPE/NAME " +
		"names. " +
		"If deletions may take this long, raise finalizer.timeout."
}

func stepForProblem(ring ringState, member cluster.Member) string {
	if len(member.BlockedBy) > 0 {
		return cluster.BlockedStep
	}
	return nextStep(ring, v1alpha1.ReasonMemberNotServing)
}
