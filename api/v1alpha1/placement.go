package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// DefaultBalanceInterval is the least time between two rounds of moves unless the Ring says otherwise.
	DefaultBalanceInterval = time.Minute
	// MaxWeight is the largest weight of a member. The smallest is 1.
	MaxWeight = 100
)

// Placement says which members get which partitions.
type Placement struct {
	// balanceBy says what to divide evenly among the members, in proportion to their weights: the number of
	// Partitions, the number of Objects, or Work, which is the time spent reconciling. The shards of a Named ring
	// report no work, so there Work acts as Objects.
	// +kubebuilder:default=Partitions
	// +optional
	BalanceBy BalanceMeasure `json:"balanceBy,omitempty"`

	// interval is the least time between two rounds of moves, when balancing by Objects or Work.
	// +kubebuilder:default="1m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 30s or 5m"
	// +optional
	Interval *metav1.Duration `json:"interval,omitempty"`

	// pools sets partitions aside for some of the members, which then serve nothing else. The members that are in no
	// pool share the other partitions.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(a, !has(a.keys) || self.all(b, a.name == b.name || !has(b.keys) || !sets.intersects(a.keys, b.keys)))",message="a key must be in the keys of only one pool"
	// +kubebuilder:validation:XValidation:rule="self.map(p, has(p.percent) ? p.percent : 0).sum() <= 100",message="the percent of all pools must add up to at most 100"
	// +optional
	Pools []Pool `json:"pools,omitempty"`
}

// BalanceMeasure is what the members of a Ring get equal shares of.
//
// +kubebuilder:validation:Enum=Partitions;Objects;Work
type BalanceMeasure string

// The measures of balance.
const (
	BalanceByPartitions BalanceMeasure = "Partitions"
	BalanceByObjects    BalanceMeasure = "Objects"
	BalanceByWork       BalanceMeasure = "Work"
)

// Pool is a set of partitions that only its own members serve, and they serve nothing else.
//
// +kubebuilder:validation:XValidation:rule="has(self.keys) != has(self.percent)",message="a pool takes exactly one of keys and percent"
type Pool struct {
	// name is the name of the pool. A member joins the pool by having this name in the environment variable
	// SIGNET_POOL, which puts it in the annotation signet.dev/pool of its Lease.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +required
	Name string `json:"name"`

	// keys lists the keys that are pinned to the pool. Each gets a partition of its own, so adding or removing a key
	// rewrites its objects.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	// +optional
	Keys []string `json:"keys,omitempty"`

	// percent is the percentage of spec.partitions that the pool gets, and always at least one partition. The pool's
	// name decides which partitions those are.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	Percent int32 `json:"percent,omitempty"`

	// whenEmpty says what happens while no member of the pool can serve. Share hands its partitions to the members
	// that are in no pool. Wait leaves them without a holder.
	// +kubebuilder:default=Share
	// +optional
	WhenEmpty EmptyPoolPolicy `json:"whenEmpty,omitempty"`

	// names lists the pool's shards, on a Named ring only. They need not be in members.names too.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	// +optional
	Names []string `json:"names,omitempty"`
}

// EmptyPoolPolicy says what happens to the partitions of a pool that has no member.
//
// +kubebuilder:validation:Enum=Share;Wait
type EmptyPoolPolicy string

// The policies for an empty pool.
const (
	EmptyPoolShare EmptyPoolPolicy = "Share"
	EmptyPoolWait  EmptyPoolPolicy = "Wait"
)

// PinnedKey is a key that has a partition of its own.
type PinnedKey struct {
	// key is the pinned key.
	// +kubebuilder:validation:MaxLength=512
	// +required
	Key string `json:"key"`

	// partition is the key's own partition. These are numbered from spec.partitions up.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1023
	// +required
	Partition int32 `json:"partition"`
}
