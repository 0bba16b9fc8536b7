package v1alpha1

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Suspect is an object, or a whole partition, that may be what kills or blocks its holders.
type Suspect struct {
	// object names the suspect. It is absent if the suspect is a whole partition.
	// +optional
	Object *ObjectName `json:"object,omitempty"`

	// partition is the suspected partition, or the one that the suspected object was in. An object may have none.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1023
	// +optional
	Partition *int32 `json:"partition,omitempty"`

	// state says how members treat the suspect. Suspected changes nothing. With OnTrial, each new holder first
	// reconciles the object alone. With Quarantined, nobody works on it.
	// +kubebuilder:validation:Enum=Suspected;OnTrial;Quarantined
	// +required
	State SuspectState `json:"state"`

	// reason says what the suspect is thought to do: it Crashes its holders, Blocks them, or is Undecodable.
	// +kubebuilder:validation:Enum=Crashes;Blocks;Undecodable
	// +required
	Reason string `json:"reason"`

	// since is when the suspect last came into its state.
	// +required
	Since metav1.Time `json:"since"`

	// afterSeconds is how long the object's reconcile had been running when its holder last died.
	// +kubebuilder:validation:Minimum=0
	// +optional
	AfterSeconds int32 `json:"afterSeconds,omitempty"`

	// diedInTrial is whether a holder has run out of memory during the object's trial, with no sign of why.
	// +optional
	DiedInTrial bool `json:"diedInTrial,omitempty"`

	// revisions are the versions of the controller that the suspect has crashed or blocked. Any other version gets a
	// try.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4
	// +kubebuilder:validation:items:MaxLength=512
	// +optional
	Revisions []string `json:"revisions,omitempty"`

	// quarantines counts how often it has been in quarantine. Each lasts twice as long as the one before.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Quarantines int32 `json:"quarantines,omitempty"`

	// digest is a hash of the suspect's content when its quarantine began, so that an edit is noticed.
	// +kubebuilder:validation:MaxLength=16
	// +optional
	Digest string `json:"digest,omitempty"`

	// labelled is whether the object has had the quarantine label in this quarantine, so that its removal is noticed.
	// +optional
	Labelled bool `json:"labelled,omitempty"`
}

// SuspectState says what becomes of a Suspect.
type SuspectState string

// The states of a Suspect.
const (
	Suspected   SuspectState = "Suspected"
	OnTrial     SuspectState = "OnTrial"
	Quarantined SuspectState = "Quarantined"
)

// The reasons of a Suspect. With ReasonRequested, they are also those of a Ring's Quarantined condition.
const (
	ReasonCrashes     = "Crashes"
	ReasonBlocks      = "Blocks"
	ReasonUndecodable = "Undecodable"
)

// AnnotationReleased on a Ring lists, with commas, the quarantines that are to end, as Suspect.ID names them.
const AnnotationReleased = Domain + "/released"

// QuarantineLabel returns the label that keeps every member off an object, whatever its value. The server sets
// it to a Suspect's reason, and takes only those values off again.
func QuarantineLabel(ring string) string { return ring + "." + Domain + "/quarantine" }

// ObjectName names an object of one of a Ring's resources.
type ObjectName struct {
	// group is the API group; empty for the core group.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Group string `json:"group,omitempty"`

	// kind is the object's kind.
	// +kubebuilder:validation:MaxLength=63
	// +required
	Kind string `json:"kind"`

	// namespace is empty for a cluster-scoped object.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// name is the object's name.
	// +kubebuilder:validation:MaxLength=253
	// +required
	Name string `json:"name"`
}

// GroupKind returns the object's kind.
func (n ObjectName) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: n.Group, Kind: n.Kind}
}

// String names the object in a message.
func (n ObjectName) String() string {
	return n.Kind + " " + strings.TrimPrefix(n.Namespace+"/"+n.Name, "/")
}

// String names the suspect in a message.
func (s Suspect) String() string {
	switch {
	case s.Object != nil:
		return s.Object.String()
	case s.Partition != nil:
		return fmt.Sprint("partition ", *s.Partition)
	default:
		return "nothing"
	}
}

// ID tells one state of a suspect from its earlier and later ones. It has no comma.
func (s Suspect) ID() string {
	return fmt.Sprintf("%s@%s@%d", inID.Replace(s.String()), s.State, s.Since.Unix())
}

var inID = strings.NewReplacer(" ", "/", ",", "%2C")

// Is reports whether the suspect is that object.
func (s Suspect) Is(object ObjectName) bool { return s.Object != nil && *s.Object == object }

// IsPartition reports whether the suspect is that partition as a whole.
func (s Suspect) IsPartition(partition int) bool {
	return s.Object == nil && s.Partition != nil && int(*s.Partition) == partition
}

// IsHeld reports whether the server keeps members off the suspect. They keep off an undecodable object by themselves.
func (s Suspect) IsHeld() bool { return s.State == Quarantined && s.Reason != ReasonUndecodable }

// Trial returns for how long, at most, the object's holder starts no other reconcile while it reconciles the object.
func (s Suspect) Trial() time.Duration {
	return 2*time.Duration(s.AfterSeconds)*time.Second + 5*time.Second
}

// RetryAt returns when a quarantine ends by itself: after 15 minutes at first, and after 16 hours at most.
func (s Suspect) RetryAt() time.Time {
	return s.Since.Add(15 * time.Minute << min(max(s.Quarantines-1, 0), 6))
}

// Release ends a quarantine. One more death of a holder, or one more that is blocked to its end, begins the next.
func (s *Suspect) Release(now time.Time) {
	s.State, s.Since, s.Digest, s.Labelled = Suspected, metav1.NewTime(now), "", false
	if s.Reason == ReasonCrashes && s.Object != nil {
		s.State = OnTrial
	}
}

// QuarantinedPartitions returns the partitions that are in quarantine as a whole.
func (s *RingStatus) QuarantinedPartitions() (partitions PartitionSet) {
	for _, suspect := range s.Suspects {
		if suspect.IsHeld() && suspect.Object == nil && suspect.Partition != nil {
			partitions.Insert(int(*suspect.Partition))
		}
	}
	return partitions
}
