package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// DefaultPartitions divides evenly among 1 to 6, 8, 9, 10 and 12 members.
	DefaultPartitions = 360
	// DefaultFinalizerTimeout is how long an owner waits for its dependents unless the Ring says otherwise.
	DefaultFinalizerTimeout = 10 * time.Minute
)

// Ring names resources whose objects are stamped with a partition, an owner, a finalizer and a
// creator, and says who shares the partitions.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=signet
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.spec.members.type`
// +kubebuilder:printcolumn:name="Partitions",type=integer,JSONPath=`.spec.partitions`
// +kubebuilder:printcolumn:name="Members",type=integer,JSONPath=`.status.memberCount`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Assigned",type=string,JSONPath=`.status.conditions[?(@.type=="Assigned")].status`
// +kubebuilder:printcolumn:name="Backfilled",type=string,JSONPath=`.status.conditions[?(@.type=="Backfilled")].status`
// +kubebuilder:printcolumn:name="Reachable",type=string,JSONPath=`.status.conditions[?(@.type=="Reachable")].status`
// +kubebuilder:printcolumn:name="Epoch",type=integer,JSONPath=`.status.epoch`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')",message="metadata.name must be a DNS label: at most 63 lower-case letters, digits and hyphens"
type Ring struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what is stamped and who reconciles it.
	// +required
	Spec RingSpec `json:"spec"`

	// status holds the partition table and the Ring's health. Until the server has seen the Ring,
	// observedGeneration is -1, so that tools which wait on it do not take silence for success.
	// +kubebuilder:default={}
	// +optional
	Status RingStatus `json:"status,omitzero"`
}

// RingList is a list of Rings.
//
// +kubebuilder:object:root=true
type RingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Ring `json:"items"`
}

// RingSpec says what is stamped and who reconciles it.
//
// +kubebuilder:validation:XValidation:rule="self.members.type != 'Builtin' || self.resources.all(r, !has(r.finalizer) || !has(r.finalizer.name))",message="finalizer.name must not be set on a Builtin ring, where the finalizer is Signet's",fieldPath=".resources"
// +kubebuilder:validation:XValidation:rule="self.members.type == 'Builtin' || self.resources.all(r, !has(r.finalizer) || has(r.finalizer.name))",message="finalizer.name is required unless members.type is Builtin: name the finalizer that your controller removes",fieldPath=".resources"
type RingSpec struct {
	// resources are the resources whose objects are stamped.
	// +listType=map
	// +listMapKey=group
	// +listMapKey=resource
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:XValidation:rule="self.all(r, !has(r.owners) || r.owners.all(o, self.exists(x, x.resource == o.resource && x.group == o.group)))",message="every entry of owners must also be a resource of this Ring"
	// +required
	Resources []Resource `json:"resources"`

	// namespaceSelector limits the Ring to matching namespaces. As in admission, it does not filter
	// cluster-scoped kinds other than Namespace. kube-system, kube-node-lease and the server's
	// namespace are never in scope.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// objectSelector limits the Ring to matching roots. Dependents follow their owner.
	// +optional
	ObjectSelector *metav1.LabelSelector `json:"objectSelector,omitempty"`

	// partitions is the number of partitions, and so the most members that can have work. Immutable.
	// +kubebuilder:default=360
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="partitions is immutable"
	// +optional
	Partitions int32 `json:"partitions,omitempty"`

	// failurePolicy says what happens to a request in scope when the webhook cannot answer. Ignore
	// admits it and leaves the stamps to the backfill; Fail refuses it. Under both, a request is refused
	// if it brings an ownerReference of Signet's, may end the reason for one, or names another user as creator.
	// +kubebuilder:default=Ignore
	// +optional
	FailurePolicy FailurePolicy `json:"failurePolicy,omitempty"`

	// members says who reconciles the objects.
	// +kubebuilder:default={type: Builtin}
	// +optional
	Members Members `json:"members,omitzero"`

	// placement says which members get which partitions. Without it, they get equal numbers.
	// +optional
	Placement *Placement `json:"placement,omitempty"`
}

// FailurePolicy says what happens to a request that the webhook cannot answer.
//
// +kubebuilder:validation:Enum=Ignore;Fail
type FailurePolicy string

// The failure policies.
const (
	FailurePolicyIgnore FailurePolicy = "Ignore"
	FailurePolicyFail   FailurePolicy = "Fail"
)

// Resource is one resource of a Ring. Without owners its objects are roots; with owners, dependents.
//
// +kubebuilder:validation:XValidation:rule="!(self.group in ['coordination.k8s.io', 'events.k8s.io', 'admissionregistration.k8s.io', 'apiextensions.k8s.io', 'apiregistration.k8s.io', 'flowcontrol.apiserver.k8s.io', 'authentication.k8s.io', 'authorization.k8s.io', 'signet.dev']) && !(self.group.size() == 0 && self.resource == 'events')",message="this resource is refused: a slow webhook on it could stop the cluster",fieldPath=".resource"
// +kubebuilder:validation:XValidation:rule="!has(self.keyExpression) || !has(self.owners) || (has(self.whenUnowned) && self.whenUnowned == 'Root')",message="a dependent takes its owner's partition, so keyExpression needs whenUnowned: Root",fieldPath=".keyExpression"
type Resource struct {
	// group is the API group. The default, empty, is the core group.
	// +kubebuilder:default=""
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$')",message="must be an API group such as apps, without a version or a wildcard"
	// +optional
	Group string `json:"group"`

	// resource is the plural name, such as deployments.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Za-z0-9][-A-Za-z0-9]*$')",message="must be one resource such as deployments, not a wildcard or a subresource, and without its group"
	// +required
	Resource string `json:"resource"`

	// version is the API version that expressions see. It is needed if a keyExpression or a nameExpression
	// reads outside metadata. Without it, the others see the preferred version. It has no effect on writes,
	// which use the storage version.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Version string `json:"version,omitempty"`

	// keyExpression is CEL over `object` that yields a root's key; equal keys share a partition.
	// If it yields nothing, the key is <group>/<Kind>/<namespace>/<name>.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	KeyExpression string `json:"keyExpression,omitempty"`

	// finalizer, if present, is put on each object as it is created.
	// +optional
	Finalizer *Finalizer `json:"finalizer,omitempty"`

	// recordCreator keeps the name of the user who created each object in the annotation
	// signet.dev/created-by.
	// +optional
	RecordCreator bool `json:"recordCreator,omitempty"`

	// owners are the resources of this Ring that may own these objects. Resources may own one
	// another, or themselves. A cycle of objects is cut at one of them, and reported.
	// +listType=map
	// +listMapKey=group
	// +listMapKey=resource
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Owners []Owner `json:"owners,omitempty"`

	// whenUnowned says what to do with an object that has none of its owners. Root treats it as a root.
	// The others give it no partition, so that nobody reconciles it. Under Ignore, the default, every member
	// on the Go library caches it as an input, and the Ring reports it if a controller is asked to reconcile
	// it. Share does the same without that report. Hide keeps it out of the members' caches, which saves
	// memory. Share and Hide are only for a Leases ring.
	// +kubebuilder:default=Ignore
	// +optional
	WhenUnowned UnownedPolicy `json:"whenUnowned,omitempty"`

	// reportWith says how a Builtin ring reports on these objects. Condition, the default, keeps a
	// status condition where the kind can hold one. Events leaves status alone: use it for kinds whose
	// health other tools read from all of their conditions. Pods, PodDisruptionBudgets and kinds whose list of
	// conditions is atomic always get Events. Other rings do not report on objects.
	// +kubebuilder:default=Condition
	// +optional
	ReportWith ReportMethod `json:"reportWith,omitempty"`

	// controller says which of a shard's controllers works on this resource: the one whose Lease has this in the label
	// app.kubernetes.io/component. A shard that does not run it is down, and no move waits for it once its Lease has
	// lapsed. Without it, a move waits while any of the shard's Leases is renewed. Only for type Named, and it has no
	// effect without members.liveness.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	// +optional
	Controller string `json:"controller,omitempty"`

	// busyExpression is CEL over `object`, status included, that is true while a shard is in the middle of
	// work on it. Such an object, and its family, stay on a shard that may be running, for at most
	// members.moveTimeout. It counts as false if it reads a field that is absent. Only for type Named.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	BusyExpression string `json:"busyExpression,omitempty"`

	// moveAfter are resources of this Ring that change shard first. A root of this resource waits until
	// all their objects are where they belong and meet their readyExpression, or for members.moveTimeout
	// after the last of them could move. They form no cycle. Only for type Named.
	// +listType=map
	// +listMapKey=group
	// +listMapKey=resource
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +optional
	MoveAfter []ResourceName `json:"moveAfter,omitempty"`

	// readyExpression is CEL over `object`, status included, and `shard`, the name of its shard. It is true
	// once the resources that list this one in moveAfter need not wait for the object, so it should be true
	// of a broken object too. It counts as false if it reads a field that is absent. Only for type Named.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	ReadyExpression string `json:"readyExpression,omitempty"`
}

// GroupResource returns the resource's name.
func (r Resource) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Resource}
}

// SharesUnstamped reports whether every member of a Leases ring that uses the Go library caches those of the
// resource's objects that have no partition.
func (r Resource) SharesUnstamped() bool { return len(r.Owners) > 0 && r.WhenUnowned != UnownedHide }

// Resource returns the resource of that name, or nil.
func (s *RingSpec) Resource(name schema.GroupResource) *Resource {
	for i := range s.Resources {
		if s.Resources[i].GroupResource() == name {
			return &s.Resources[i]
		}
	}
	return nil
}

// ResourceName names another resource of the same Ring.
type ResourceName struct {
	// group is the API group. The default, empty, is the core group.
	// +kubebuilder:default=""
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Group string `json:"group"`

	// resource is the plural name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +required
	Resource string `json:"resource"`
}

// GroupResource returns the resource's name.
func (r ResourceName) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Resource}
}

// UnownedPolicy says what to do with a dependent that has no owner.
//
// +kubebuilder:validation:Enum=Ignore;Root;Share;Hide
type UnownedPolicy string

// The policies for unowned dependents.
const (
	UnownedIgnore UnownedPolicy = "Ignore"
	UnownedRoot   UnownedPolicy = "Root"
	UnownedShare  UnownedPolicy = "Share"
	UnownedHide   UnownedPolicy = "Hide"
)

// ReportMethod says how a Builtin ring reports on an object.
//
// +kubebuilder:validation:Enum=Condition;Events
type ReportMethod string

// The ways to report on an object.
const (
	ReportWithCondition ReportMethod = "Condition"
	ReportWithEvents    ReportMethod = "Events"
)

// Owner is a resource that may own a dependent.
type Owner struct {
	// group is the owner's API group. The default, empty, is the core group.
	// +kubebuilder:default=""
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Group string `json:"group"`

	// resource is the owner's plural name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +required
	Resource string `json:"resource"`

	// nameExpression is CEL over the dependent, `object`, that yields its owner's name. Signet then
	// stamps an ownerReference, on existing objects too, so whoever may delete the owner can delete
	// the dependent. The reference goes when the object stops naming that owner or leaves the Ring. An
	// object that is marked to be kept, is tracked by Argo CD, has a controller, or is named like a
	// StatefulSet's claim gets its owner's partition but no reference.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	NameExpression string `json:"nameExpression,omitempty"`
}

// GroupResource returns the owner resource's name.
func (o Owner) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: o.Group, Resource: o.Resource}
}

// Finalizer asks for a finalizer on each object of a resource.
type Finalizer struct {
	// name is the finalizer of your own controller, which alone removes it. It is required unless
	// members.type is Builtin, and forbidden there.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="!format.qualifiedName().validate(self).hasValue()",message="must be a qualified name such as example.com/cleanup"
	// +kubebuilder:validation:XValidation:rule="!(self in ['orphan', 'foregroundDeletion', 'kubernetes']) && !self.contains('.signet.dev/')",message="this finalizer belongs to Kubernetes or to Signet"
	// +optional
	Name string `json:"name,omitempty"`

	// timeout is how long a deleted owner waits for its dependents on a Builtin ring.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a positive duration such as 90s or 10m"
	// +optional
	Timeout *metav1.Duration `json:"timeout,omitempty"`
}
