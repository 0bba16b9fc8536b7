package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// RingStatus holds the partition table and the Ring's health. Only the elected server writes it.
type RingStatus struct {
	// observedGeneration is the generation that the Ready condition describes.
	// +kubebuilder:default=-1
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// conditions are Ready, Stalled, Reachable, Assigned, Backfilled, LeasesValid, Balanced, Cordoned and Quarantined.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// epoch is the version of the partition table, and rises with each change of it. Zero means that there is no table
	// yet.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Epoch int64 `json:"epoch,omitempty"`

	// members is the partition table: it says which member holds which partitions.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=1024
	// +optional
	Members []MemberStatus `json:"members,omitempty"`

	// memberCount is the number of rows in the partition table.
	// +optional
	MemberCount *int32 `json:"memberCount,omitempty"`

	// membersNeeded is how many members outside the pools would be 70% busy, backlog included. It is
	// absent while none of them reports its work.
	// +optional
	MembersNeeded *int32 `json:"membersNeeded,omitempty"`

	// pinnedKeys are the keys that have partitions of their own. One that is dropped from the spec stays
	// here until its objects have moved back.
	// +listType=map
	// +listMapKey=key
	// +kubebuilder:validation:MaxItems=1023
	// +optional
	PinnedKeys []PinnedKey `json:"pinnedKeys,omitempty"`

	// suspects are the objects and partitions that may be what kills or blocks members. Members read them.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Suspects []Suspect `json:"suspects,omitempty"`

	// resources are the resources that may carry this Ring's stamps. One that is dropped from the
	// spec stays here until its stamps are off.
	// +listType=map
	// +listMapKey=group
	// +listMapKey=resource
	// +kubebuilder:validation:MaxItems=1024
	// +optional
	Resources []ResourceStatus `json:"resources,omitempty"`
}

// MemberStatus is one row of the partition table.
type MemberStatus struct {
	// name is the name of the member's Lease, or of the Named shard.
	// +kubebuilder:validation:MaxLength=253
	// +required
	Name string `json:"name"`

	// partitions are those that the member may work on now, such as "0-119,300".
	// +kubebuilder:validation:MaxLength=8192
	// +optional
	Partitions string `json:"partitions"`

	// releasing are the partitions that have been taken from the member, but that it may still be working on. Nobody
	// else gets them until the member says that it has let go, or its Lease ends.
	// +kubebuilder:validation:MaxLength=8192
	// +optional
	Releasing string `json:"releasing,omitempty"`

	// releasingEpoch is the last epoch that added to releasing. The member's answers to older tables do not count.
	// +optional
	ReleasingEpoch int64 `json:"releasingEpoch,omitempty"`

	// leaseUID tells the member's Lease from a later one of the same name.
	// +optional
	LeaseUID types.UID `json:"leaseUID,omitempty"`

	// leaseDurationSeconds is how long the server waits before it moves the partitions, if the member's Lease is
	// deleted.
	// +optional
	LeaseDurationSeconds int32 `json:"leaseDurationSeconds,omitempty"`
}

// ResourceStatus is a resource that may carry a Ring's stamps.
type ResourceStatus struct {
	// group is the API group; empty for the core group.
	// +kubebuilder:default=""
	// +optional
	Group string `json:"group"`

	// resource is the plural name.
	// +required
	Resource string `json:"resource"`
}

// GroupResource returns the resource's name.
func (r ResourceStatus) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Resource}
}

// The conditions of a Ring.
const (
	// ConditionReady is true once the webhook stamps by the current spec. It does not wait for
	// members, so a Ring can be installed before the controller that joins it.
	ConditionReady = "Ready"
	// ConditionStalled is present, and true, while only an edit can make the Ring ready.
	ConditionStalled = "Stalled"
	// ConditionAssigned is true while every partition has a holder that works on it, no member says that it cannot
	// serve, no shard is known to be down, and no object that a controller is asked to reconcile lacks a partition.
	ConditionAssigned = "Assigned"
	// ConditionBackfilled is true while no object is known to wait for a change of its stamps, and no
	// other writer keeps undoing what Signet writes.
	ConditionBackfilled = "Backfilled"
	// ConditionReachable is true while the server's dry-run request gets through the API server to the Ring's webhook
	// and back.
	ConditionReachable = "Reachable"
	// ConditionLeasesValid is false while a Lease that asks to join cannot be accepted, or has a weight, a pool or
	// a report of load that cannot be. With liveness, it is false while a shard renews only some of its Leases.
	ConditionLeasesValid = "LeasesValid"
	// ConditionBalanced is present on a Ring that balances by objects or work. It is true while no member is
	// known to be more than 10% above the mean, and none seems far above it.
	ConditionBalanced = "Balanced"
	// ConditionCordoned is present, and true, only while a member is kept from a share by AnnotationCordoned.
	ConditionCordoned = "Cordoned"
	// ConditionQuarantined is present, and true, only while an object or a partition is in quarantine.
	ConditionQuarantined = "Quarantined"
)

// The reasons of a Ring's Ready and Stalled conditions.
const (
	ReasonRegistered         = "Registered"
	ReasonInvalidSpec        = "InvalidSpec"
	ReasonResourceNotFound   = "ResourceNotFound"
	ReasonMissingRights      = "MissingRights"
	ReasonLabelClaimed       = "LabelClaimed"
	ReasonRegistrationFailed = "RegistrationFailed"
	// ReasonCannotTell goes with the status Unknown, on Ready and on Reachable.
	ReasonCannotTell = "CannotTell"
	ReasonDeleting   = "Deleting"
)

// ReasonRequested is the reason of a Ring's Cordoned condition, and of a quarantine by hand.
const ReasonRequested = "Requested"

// AnnotationCordoned on a Ring lists, with commas, the members that get no share. Each is named by its Pod, or as in
// the table.
const AnnotationCordoned = Domain + "/cordoned"

// The reasons of a Ring's Reachable condition.
const (
	ReasonAnswered      = "Answered"
	ReasonCallFailed    = "CallFailed"
	ReasonNotCalled     = "NotCalled"
	ReasonNotRegistered = "NotRegistered"
)

// The reasons of a Ring's Assigned and LeasesValid conditions.
const (
	ReasonAllAssigned       = "AllAssigned"
	ReasonNoMembers         = "NoMembers"
	ReasonHandingOver       = "HandingOver"
	ReasonLeaseVanished     = "LeaseVanished"
	ReasonMemberNotServing  = "MemberNotServing"
	ReasonNotServed         = "NotServed"
	ReasonPoolEmpty         = "PoolEmpty"
	ReasonShardDown         = "ShardDown"
	ReasonObjectsUnheld     = "ObjectsUnheld"
	ReasonWithheld          = "PartitionsWithheld"
	ReasonFailingReconciles = "ReconcilesFailing"
	ReasonAllValid          = "AllValid"
	ReasonMalformedLease    = "MalformedLease"
	ReasonNotRenewed        = "NotRenewed"
)

// The reasons of a Ring's Balanced condition. ReasonNotMeasured and ReasonUncertain go with the status Unknown.
const (
	ReasonWithinTolerance = "WithinTolerance"
	ReasonUneven          = "Uneven"
	ReasonKeyTooBig       = "KeyTooBig"
	ReasonNotMeasured     = "NotMeasured"
	ReasonUncertain       = "Uncertain"
)

// The reasons of a Ring's Backfilled condition.
const (
	ReasonUpToDate        = "UpToDate"
	ReasonInProgress      = "InProgress"
	ReasonWaitingForDrain = "WaitingForDrain"
	ReasonFailing         = "Failing"
	ReasonSuspended       = "Suspended"
	ReasonContested       = "Contested"
	ReasonHeldBack        = "HeldBack"
)

// The reasons of a Ring's Events. They are in the namespace default, because a Ring has none.
const (
	EventMemberFenced   = "MemberFenced"
	EventFailedOver     = "FailedOver"
	EventRolloutStarted = "RolloutStarted"
	EventRebalanced     = "Rebalanced"
	EventChildCrashed   = "ChildCrashed"
	EventQuarantined    = "Quarantined"
	EventReleased       = "Released"
)

// The reasons of the condition that the built-in controller keeps on an object. It is true with
// ReasonStamped and false with the others.
const (
	ReasonStamped            = "Stamped"
	ReasonOwnerNotFound      = "OwnerNotFound"
	ReasonDeletingDependents = "DeletingDependents"
	ReasonPaused             = "Paused"
)
