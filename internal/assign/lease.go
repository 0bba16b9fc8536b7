package assign

import (
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// ShardFenceHolder takes over the Lease of a Named shard that has stood still. An empty holder
// would not do: the shard's leader election would take the Lease back and carry on.
const ShardFenceHolder = v1alpha1.Domain + "/fenced"

// Lease is what the coordinator knows of a member's Lease.
type Lease struct {
	Name     string
	UID      types.UID
	Duration time.Duration
	// StillSince is when the coordinator, by its own clock, first saw this version.
	StillSince time.Time
	// Ended is whether the member has left or been fenced.
	Ended bool
	// Leaving is whether it wants no partitions.
	Leaving bool
	// Problem says why it cannot be a member; empty if it can.
	Problem string
	Answer  v1alpha1.Answer
}

// ReadLease reads the Lease of a member of a Builtin or Leases ring.
func ReadLease(ring string, lease *coordinationv1.Lease) Lease {
	holder, seconds := ptr.Deref(lease.Spec.HolderIdentity, ""), ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)
	read := Lease{
		Name: lease.Name, UID: lease.UID, Ended: holder == "",
		Duration: time.Duration(min(seconds, v1alpha1.MaxLeaseDurationSeconds)) * time.Second,
		Leaving:  lease.Annotations[v1alpha1.AnnotationLeaving] == "true",
	}
	var err error
	switch read.Answer, err = v1alpha1.ParseAnswer(lease.Annotations); {
	case lease.Labels[v1alpha1.LabelRing] != ring:
		read.Problem = "it has lost the label " + v1alpha1.LabelRing
	case holder != lease.Name:
		read.Problem = "holderIdentity must be the Lease's own name"
	case seconds < 1 || seconds > v1alpha1.MaxLeaseDurationSeconds:
		read.Problem = fmt.Sprintf("leaseDurationSeconds must be 1 to %d", v1alpha1.MaxLeaseDurationSeconds)
	case err != nil:
		read.Problem = err.Error()
	}
	return read
}

// ReadShardLease reads the leader-election Lease of a Named shard.
func ReadShardLease(lease *coordinationv1.Lease) Lease {
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	read := Lease{
		Name: lease.Name, UID: lease.UID, Ended: holder == "" || holder == ShardFenceHolder,
		Duration: time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second,
	}
	switch invalid := validation.IsValidLabelValue(lease.Name); {
	case holder != lease.Name:
		read.Problem = "holderIdentity must be the Lease's own name"
	case len(invalid) > 0:
		read.Problem = "its name is not a label value: " + strings.Join(invalid, ", ")
	case read.Duration <= 0:
		read.Problem = "leaseDurationSeconds must be set"
	}
	return read
}

// Sightings record, by one machine's clock, since when each Lease has stood still.
type Sightings map[types.UID]sighting

type sighting struct {
	version string
	since   time.Time
}

// Seen returns when this version of a Lease was first seen. now must be read after the Lease was.
func (s Sightings) Seen(lease types.UID, resourceVersion string, now time.Time) time.Time {
	if last, ok := s[lease]; !ok || last.version != resourceVersion {
		s[lease] = sighting{version: resourceVersion, since: now}
	}
	return s[lease].since
}
