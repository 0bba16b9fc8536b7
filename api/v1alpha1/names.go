package v1alpha1

import "strconv"

// Domain is the API group, and the suffix of every name that Signet puts on an object.
const Domain = "signet.dev"

const (
	// LabelRing holds the Ring's name on member Leases and on webhook configurations.
	LabelRing = Domain + "/ring"
	// LabelPaused pauses all work on an object and its dependents, unless its value is "false".
	LabelPaused = Domain + "/paused"
	// LabelKeep keeps Signet's ownerReference off an object if it is "true", as a label or an annotation.
	LabelKeep = Domain + "/keep"
	// LabelAggregateToServer grants a ClusterRole's rules to the server if it is "true".
	LabelAggregateToServer = Domain + "/aggregate-to-server"
	// AnnotationCreatedBy holds the name of the user who created an object.
	AnnotationCreatedBy = Domain + "/created-by"
	// RingFinalizer keeps a deleted Ring until its stamps have been removed from all objects.
	RingFinalizer = Domain + "/unstamp"
)

// The values of a Ring's drain label.
const (
	// DrainRequested asks an object's holder to stop working on it.
	DrainRequested = "requested"
	// DrainReleased is set by the holder once it has stopped working on the object.
	DrainReleased = "released"
)

// PartitionLabel returns the label that holds an object's partition, in decimal.
func PartitionLabel(ring string) string { return ring + "." + Domain + "/partition" }

// DrainLabel returns the label that marks an object on its way to another partition.
func DrainLabel(ring string) string { return ring + "." + Domain + "/drain" }

// OwnerLabel returns the label that holds the UID of the first ownerReference that Signet has stamped.
func OwnerLabel(ring string) string { return ring + "." + Domain + "/owner" }

// maxOwners is the CRD's limit on a resource's owners.
const maxOwners = 16

// OwnerLabels returns OwnerLabel, and then owner-2 and so on for an object that names several live owners.
func OwnerLabels(ring string) []string {
	labels := []string{OwnerLabel(ring)}
	for n := 2; n <= maxOwners; n++ {
		labels = append(labels, OwnerLabel(ring)+"-"+strconv.Itoa(n))
	}
	return labels
}

// ObjectFinalizer returns the finalizer that a Builtin ring puts on objects.
func ObjectFinalizer(ring string) string { return ring + "." + Domain + "/finalizer" }

// ReconciledCondition returns the type of the condition that a Builtin ring keeps on objects.
func ReconciledCondition(ring string) string { return ring + "." + Domain + "/Reconciled" }
