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

	// spec says which objects Signet stamps, and who reconciles them.
	// +required
	Spec RingSpec `json:"spec"`

	// status holds the partition table and the Ring's health. Only the leading server writes it. Until the server has
	// seen the Ring, observedGeneration is -1, so that tools which wait on it do not take silence for success.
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
	// resources lists the resources whose objects Signet stamps. An object that has an owner in the Ring is a
	// dependent, and one that has none is a root.
	// +listType=map
	// +listMapKey=group
	// +listMapKey=resource
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:XValidation:rule="self.all(r, !has(r.owners) || r.owners.all(o, self.exists(x, x.resource == o.resource && x.group == o.group)))",message="every entry of owners must also be a resource of this Ring"
	// +required
	Resources []Resource `json:"resources"`

	// namespaceSelector limits the Ring to matching namespaces. Without it, the Ring covers all namespaces. It never
	// covers kube-system, kube-node-lease or the server's namespace. As in a webhook configuration, the selector does
	// not filter cluster-scoped kinds other than Namespace.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// objectSelector limits the Ring to the roots whose labels match. A dependent is covered if its owner is.
	// +optional
	ObjectSelector *metav1.LabelSelector `json:"objectSelector,omitempty"`

	// partitions is the number of partitions that the objects are divided into. No more members than this can have
	// work. It cannot be changed.
	// +kubebuilder:default=360
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="partitions is immutable"
	// +optional
	Partitions int32 `json:"partitions,omitempty"`

	// failurePolicy says what happens to a request while the webhook cannot answer. Ignore admits the request, and the
	// server stamps the object later. Fail refuses creates, and updates that touch a stamp.
	//
	// Under both policies, a request is refused if it could lose data or forge a creator: one that brings an
	// ownerReference of Signet's, may end the reason for such a reference, or names another user as the creator.
	// +kubebuilder:default=Ignore
	// +optional
	FailurePolicy FailurePolicy `json:"failurePolicy,omitempty"`

	// members says who reconciles the objects.
	// +kubebuilder:default={type: Builtin}
	// +optional
	Members Members `json:"members,omitzero"`

	// placement says which members get which partitions. Without it, each member gets the same number.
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

	// version is the API version in which expressions see the objects. Set it if a keyExpression or a nameExpression
	// reads outside metadata. Without it, busyExpression and readyExpression see the preferred version. It has no
	// effect on writes, which use the storage version.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Version string `json:"version,omitempty"`

	// keyExpression is a CEL expression over `object` that gives a root's key. Roots with equal keys share a
	// partition. For example, `object.metadata.namespace` keeps each namespace on one member. Without the expression,
	// or if it gives nothing, the key is `<group>/<Kind>/<namespace>/<name>`.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	KeyExpression string `json:"keyExpression,omitempty"`

	// finalizer asks Signet to put a finalizer on each object as it is created. On a Builtin ring that is Signet's own
	// finalizer. On other rings it is your controller's, which you give in name.
	// +optional
	Finalizer *Finalizer `json:"finalizer,omitempty"`

	// recordCreator keeps the name of the user who created each object in the annotation
	// signet.dev/created-by.
	// +optional
	RecordCreator bool `json:"recordCreator,omitempty"`

	// owners lists the resources of this Ring that may own these objects. An object gets the same partition as its
	// owner. Resources may own one another, or themselves. If objects own one another in a cycle, Signet treats one of
	// them as a root, and reports it.
	// +listType=map
	// +listMapKey=group
	// +listMapKey=resource
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Owners []Owner `json:"owners,omitempty"`

	// whenUnowned says what to do with an object that has none of its owners. Root treats it as a root. The other
	// values give it no partition, so nobody reconciles it. They differ in who can read it.
	//
	// With Ignore, every member on the Go library caches the object, because it may be an input, and the launcher
	// hides it from its child. The Ring reports the object if a controller is asked to reconcile it.
	//
	// With Share, every member can read the object, under the launcher too, and the Ring does not report it. With
	// Hide, no member caches it, which saves memory. Share and Hide are only for a Leases ring.
	// +kubebuilder:default=Ignore
	// +optional
	WhenUnowned UnownedPolicy `json:"whenUnowned,omitempty"`

	// reportWith says how a Builtin ring reports on these objects. Other rings do not report on objects.
	//
	// Condition keeps a condition in each object's status, if the kind can hold one. Events sends Events and leaves
	// the status alone. Use Events if other tools judge the kind's health by all of its conditions. Pods,
	// PodDisruptionBudgets and kinds whose list of conditions is atomic always get Events.
	// +kubebuilder:default=Condition
	// +optional
	ReportWith ReportMethod `json:"reportWith,omitempty"`

	// controller names the controller that works on this resource, for shards that consist of several controllers.
	// That controller's Lease must have this name in the label app.kubernetes.io/component. Only for type Named, and
	// it has no effect without members.liveness.
	//
	// A shard that does not run the controller is down. Once the controller's Lease has lapsed, its busy objects no
	// longer delay a move. Without this field, they delay it while any of the shard's Leases is renewed.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	// +optional
	Controller string `json:"controller,omitempty"`

	// busyExpression is a CEL expression over `object`, status included, that is true while a shard is in the middle
	// of work on the object. As long as its shard may be running, a busy object does not move, and neither do its
	// owners and dependents. That wait ends after members.moveTimeout. The expression counts as false if it reads a
	// field that is absent. Only for type Named.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	BusyExpression string `json:"busyExpression,omitempty"`

	// moveAfter lists the resources of this Ring that must change shard before this one. A root of this resource waits
	// until all of their objects are on the right shard and meet their readyExpression. It waits for at most
	// members.moveTimeout after the last of them could move. The lists must not form a cycle. Only for type Named.
	// +listType=map
	// +listMapKey=group
	// +listMapKey=resource
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +optional
	MoveAfter []ResourceName `json:"moveAfter,omitempty"`

	// readyExpression is a CEL expression that is true once the object is ready on its new shard. The resources that
	// list this one in moveAfter wait for that. It sees `object`, status included, and `shard`, the shard's name. Make
	// it true of a broken object too, or that object delays every move. It counts as false if it reads a field that is
	// absent. Only for type Named.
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

	// nameExpression is a CEL expression over the dependent, `object`, that gives the name of its owner. Signet then
	// adds an ownerReference, to existing objects too. So whoever may delete the owner can delete the dependent.
	// Signet removes the reference when the object stops naming that owner, or leaves the Ring. Without the
	// expression, Signet only follows the references that objects already have.
	//
	// Some objects get their owner's partition but no reference: those that are marked to be kept, are tracked by Argo
	// CD, have a controller, or are named like a StatefulSet's claim.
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
	// name is the finalizer of your own controller. Signet adds it, and your controller must remove it. It is
	// forbidden on a Builtin ring, and required on the others.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="!format.qualifiedName().validate(self).hasValue()",message="must be a qualified name such as example.com/cleanup"
	// +kubebuilder:validation:XValidation:rule="!(self in ['orphan', 'foregroundDeletion', 'kubernetes']) && !self.contains('.signet.dev/')",message="this finalizer belongs to Kubernetes or to Signet"
	// +optional
	Name string `json:"name,omitempty"`

	// timeout is how long a deleted owner waits for its dependents to go, on a Builtin ring. On other rings, `kubectl
	// signet check` reports an object that the finalizer has held for longer.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a positive duration such as 90s or 10m"
	// +optional
	Timeout *metav1.Duration `json:"timeout,omitempty"`
}
