package cluster

import (
	"fmt"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// What to do about an object in quarantine, one that blocks its holder, and a reconcile that ignores its cancellation.
const (
	QuarantineStep = "Read the log of a member that died or was blocked: kubectl logs, with --previous if its container " +
		"restarted. Then edit or delete the object, or roll out a fix. kubectl signet release gives it another try as it is."
	BlockedStep = "Wait, if the reconcile is meant to take this long. Otherwise kubectl signet quarantine TYPE/NAME " +
		"cancels it, and keeps every member off the object."
	StuckReconcileStep = "If this outlasts the member's grace period, the reconcile ignores its cancellation: delete " +
		"the holder's Pod."
)

// PartitionStep says what to do about a partition in quarantine.
func PartitionStep(ring, partition string) string {
	return fmt.Sprintf("kubectl get TYPE -A -l %s=%s lists its objects, and the members' logs may say which is at fault. "+
		"Mend that one, or put it in quarantine: kubectl signet quarantine TYPE/NAME. Either gives the others another "+
		"try, and so does kubectl signet release --ring %s --partition %[2]s.",
		v1alpha1.PartitionLabel(ring), partition, ring)
}
