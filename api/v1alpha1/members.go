package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DefaultMoveTimeout is how long a move waits unless the Ring says otherwise. It is three times Helm's default
// timeout: enough for an upgrade, its tests and a rollback.
const DefaultMoveTimeout = 15 * time.Minute

// Members says who reconciles a Ring's objects.
//
// +kubebuilder:validation:XValidation:rule="self.type == oldSelf.type",message="type is immutable",fieldPath=".type"
// +kubebuilder:validation:XValidation:rule="has(self.__namespace__) ? has(oldSelf.__namespace__) && self.__namespace__ == oldSelf.__namespace__ : !has(oldSelf.__namespace__)",message="namespace is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.label) ? has(oldSelf.label) && self.label == oldSelf.label : !has(oldSelf.label)",message="label is immutable",fieldPath=".label"
// +kubebuilder:validation:XValidation:rule="self.type == 'Named' || !(has(self.label) || has(self.names) || has(self.leaseSelector) || has(self.drainLabel))",message="label, names, leaseSelector and drainLabel are only for type Named"
// +kubebuilder:validation:XValidation:rule="has(self.__namespace__) == (self.type == 'Leases' || has(self.leaseSelector))",message="namespace is required with type Leases and with leaseSelector, and forbidden otherwise"
// +kubebuilder:validation:XValidation:rule="self.type != 'Named' || has(self.label)",message="label is required with type Named",fieldPath=".label"
// +kubebuilder:validation:XValidation:rule="self.type != 'Named' || has(self.names) != has(self.leaseSelector)",message="type Named takes exactly one of names and leaseSelector"
// +kubebuilder:validation:XValidation:rule="!has(self.drainLabel) || (has(self.leaseSelector) && has(self.label) && self.drainLabel != self.label)",message="drainLabel needs leaseSelector, and must differ from label",fieldPath=".drainLabel"
type Members struct {
	// type says what kind of process reconciles the objects. It cannot be changed.
	//
	// With Builtin, the replicas of Signet's server do. With Leases, the replicas of your controller do, and they join
	// through the Go library, the launcher or the Lease protocol. With Named, unmodified controllers do, each of which
	// selects one value of a label.
	// +kubebuilder:default=Builtin
	// +optional
	Type MembersType `json:"type,omitempty"`

	// namespace is where the members keep their Leases. Whoever may write Leases there can join the Ring. It cannot be
	// changed.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self != 'kube-node-lease'",message="the nodes' Leases cannot be members"
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// label is the key of the label that Signet sets, on each object of a Named ring, to the name of its shard. It
	// cannot be changed.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="!format.qualifiedName().validate(self).hasValue() && !self.matches('(^|[.])signet[.]dev/')",message="must be a label key outside signet.dev"
	// +optional
	Label string `json:"label,omitempty"`

	// names lists the shards of a Named ring, each by its value of label. Their order does not matter.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	// +optional
	Names []string `json:"names,omitempty"`

	// weights gives some shards of a Named ring more partitions than others. It maps a shard's name to its weight,
	// from 1 to 100. The default weight is 1.
	// +kubebuilder:validation:MaxProperties=1024
	// +kubebuilder:validation:XValidation:rule="self.all(name, self[name] >= 1 && self[name] <= 100)",message="each weight must be from 1 to 100"
	// +optional
	Weights map[string]int32 `json:"weights,omitempty"`

	// leaseSelector finds the shards of a Named ring, in place of names. Each live Lease in namespace that matches is
	// a shard, if its holder is the same as its name.
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="must not be empty"
	// +optional
	LeaseSelector *metav1.LabelSelector `json:"leaseSelector,omitempty"`

	// drainLabel is the key of a label that asks a live shard of a Named ring to let go of a root. The shard answers
	// by removing both this label and its own. The root then moves.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="!format.qualifiedName().validate(self).hasValue() && !self.matches('(^|[.])signet[.]dev/')",message="must be a label key outside signet.dev"
	// +optional
	DrainLabel string `json:"drainLabel,omitempty"`

	// liveness lets Signet tell which of the shards in names are running, from the Leases of their own leader
	// election. Signet only reads those Leases.
	// +optional
	Liveness *Liveness `json:"liveness,omitempty"`

	// moveTimeout is the longest that a move waits for running work. The move then happens anyway. The default is 15m.
	// Not for type Builtin.
	//
	// On a Named ring it limits the wait for a busy object, and separately the wait for moveAfter. On a Leases ring it
	// limits how long signet-run waits for its child's reconciles, and how long a deleted Ring keeps its stamps while
	// its members are still at work.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a positive duration such as 90s or 10m"
	// +optional
	MoveTimeout *metav1.Duration `json:"moveTimeout,omitempty"`
}

// MoveTimeoutOrDefault returns the longest that a move waits.
func (m Members) MoveTimeoutOrDefault() time.Duration {
	if m.MoveTimeout == nil {
		return DefaultMoveTimeout
	}
	return m.MoveTimeout.Duration
}

// LabelComponent says which of a Named shard's controllers a Lease belongs to.
const LabelComponent = "app.kubernetes.io/component"

// Liveness finds the Leases that Named shards keep for their own leader election. Signet only reads them.
type Liveness struct {
	// namespace is where the shards keep those Leases. Each Lease must have the label members.label, with its shard's
	// name as the value.
	//
	// A shard is down if it renews no Lease, or does not run a controller that a resource names. It is also down if
	// one of its Leases has lapsed while another shard renews more of them. The LeasesValid condition names any other
	// Lease that has lapsed.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self != 'kube-node-lease'",message="the nodes' Leases cannot stand for shards"
	// +required
	Namespace string `json:"namespace"`

	// failoverAfter is how long a shard may be down before its objects move to the others. They return once it has
	// been up for as long. Without it, a shard that is down is reported and keeps its objects.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a positive duration such as 90s or 10m"
	// +optional
	FailoverAfter *metav1.Duration `json:"failoverAfter,omitempty"`
}

// MembersType says what kind of process reconciles a Ring's objects.
//
// +kubebuilder:validation:Enum=Builtin;Leases;Named
type MembersType string

// The types of members.
const (
	MembersBuiltin MembersType = "Builtin"
	MembersLeases  MembersType = "Leases"
	MembersNamed   MembersType = "Named"
)
