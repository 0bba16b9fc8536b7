package v1alpha1

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// The annotations that a member keeps on its Lease.
const (
	// AnnotationApplied is "<Ring UID>/<epoch>": the newest table that the member has acted on.
	AnnotationApplied = Domain + "/applied"
	// AnnotationHeld is the set of partitions that the member may still be working on, as of that table.
	AnnotationHeld = Domain + "/held"
	// AnnotationPending is the set of granted partitions on which the member has yet to begin work, once that has
	// lasted for some seconds. The Ring reports it, and no partition moves. Without it, a member serves all that it holds.
	AnnotationPending = Domain + "/pending"
	// AnnotationServing is a set of partitions whose new work the member still takes. Those of them that the table waits
	// for count as having a holder, so that a slow planned move raises no alarm. No partition moves or stays for it.
	AnnotationServing = Domain + "/serving"
	// AnnotationLeaving, set to "true", asks the coordinator to take every partition away. A member
	// that is stopping sets it so that one slow reconcile does not hold up the rest of its share.
	AnnotationLeaving = Domain + "/leaving"
	// AnnotationProblem says, in a sentence, why the member cannot serve its partitions. The Ring reports it, and the
	// partitions move to members without a problem, if there are any.
	AnnotationProblem = Domain + "/problem"
	// AnnotationProblemWithObjects, set to "true", says that any holder of the member's partitions would
	// have its problem, as with an object that cannot be decoded. The partitions then stay where they are.
	AnnotationProblemWithObjects = Domain + "/problem-with-objects"
	// AnnotationBlockedBy lists, as JSON, the objects whose reconciles are the member's problem, because they keep all
	// others waiting. Their partitions stay with the member, so that those reconciles are not aborted.
	AnnotationBlockedBy = Domain + "/blocked-by"
	// AnnotationUndecodable lists, as JSON, the objects that the member leaves out because it cannot decode them.
	AnnotationUndecodable = Domain + "/undecodable"
	// AnnotationCleared lists, with commas, the IDs of the suspects whose reconcile the member has outlived.
	AnnotationCleared = Domain + "/cleared"
	// AnnotationChildCrash describes, as JSON, the latest crash of a launcher's child.
	AnnotationChildCrash = Domain + "/child-crash"
	// AnnotationUnheld names objects that the member's controllers are asked to reconcile but that have no partition,
	// and says what to add to the Ring. The Ring reports it, and no partition moves.
	AnnotationUnheld = Domain + "/unheld"
	// AnnotationLauncher, set to "true", marks a member that hides the dependents that have no owner from its
	// controller, unless their resource has whenUnowned: Share.
	AnnotationLauncher = Domain + "/launcher"
	// AnnotationWritesStatusOf lists, with commas, resources outside the Ring whose status a launcher's controller has
	// written. Its controllers of those run in every replica.
	AnnotationWritesStatusOf = Domain + "/writes-status-of"
	// AnnotationRevision names the version of the member's program. While members of an older revision
	// remain, one of a new revision takes only the partitions that they leave.
	AnnotationRevision = Domain + "/revision"
	// AnnotationPod is the name of the member's Pod, in the Lease's namespace. Only a member in a Pod sets it.
	AnnotationPod = Domain + "/pod"
	// AnnotationPool names the pool of the Ring that the member serves.
	AnnotationPool = Domain + "/pool"
	// AnnotationWeight is a whole number from 1, the default, to MaxWeight. Shares are in proportion to it.
	AnnotationWeight = Domain + "/weight"
	// AnnotationLoad holds the objects and the busy time of the member's partitions, as JSON of under 2 KB.
	AnnotationLoad = Domain + "/load"
	// AnnotationActivity says how the member's reconciles are going, as JSON. If nearly all of them fail while its
	// peers succeed, the member loses its share for a while.
	AnnotationActivity = Domain + "/activity"
	// AnnotationElected, set to "true", marks the Lease of a replica that works on every object while there is no Ring.
	AnnotationElected = Domain + "/elected"
)

// TerminationLine returns the line that a member writes to its container's termination log. Once the
// kubelet reports a terminated container with that line, the member is known to be dead.
func TerminationLine(leaseName string) string { return Domain + "/member=" + leaseName }

// WorkLine returns the line of the termination log that lists, as JSON, the member's latest reconciles.
func WorkLine(leaseName, work string) string { return Domain + "/work=" + leaseName + " " + work }

const (
	// MaxLeaseDurationSeconds is the longest leaseDurationSeconds of a member. The shortest is 1.
	MaxLeaseDurationSeconds = 300
	// MaxMembers is the most members that a Ring can have.
	MaxMembers = 1024
)

// Answer is a member's reply to a table. The zero value is no reply.
//
// +kubebuilder:object:generate=false
type Answer struct {
	// RingUID and Epoch name the table.
	RingUID types.UID
	Epoch   int64
	// Held are the partitions that the member may still be working on.
	Held PartitionSet
}

// ParseAnswer reads the annotations of a member's Lease.
func ParseAnswer(annotations map[string]string) (Answer, error) {
	held, err := ParsePartitionSet(annotations[AnnotationHeld])
	if err != nil {
		return Answer{}, fmt.Errorf("annotation %s: %w", AnnotationHeld, err)
	}
	applied := annotations[AnnotationApplied]
	if applied == "" {
		return Answer{}, nil
	}
	uid, number, _ := strings.Cut(applied, "/")
	epoch, err := strconv.ParseInt(number, 10, 64)
	if err != nil || uid == "" || epoch < 0 {
		return Answer{}, fmt.Errorf("annotation %s: %.60q is not <Ring UID>/<epoch>", AnnotationApplied, applied)
	}
	return Answer{RingUID: types.UID(uid), Epoch: epoch, Held: held}, nil
}

// Annotations returns the answer as ParseAnswer reads it.
func (a Answer) Annotations() map[string]string {
	if a.RingUID == "" {
		return map[string]string{}
	}
	return map[string]string{
		AnnotationApplied: fmt.Sprintf("%s/%d", a.RingUID, a.Epoch),
		AnnotationHeld:    a.Held.String(),
	}
}
