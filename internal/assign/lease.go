package assign

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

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
	// NotServing is a member's own word on why it cannot serve, made fit for a message; empty if it can.
	NotServing string
	// WithObjects is whether any holder of its partitions would have that problem.
	WithObjects bool
	// ServingChanged is when the coordinator first saw the Lease, or last saw Serving change.
	ServingChanged time.Time
	Answer         v1alpha1.Answer
}

// ReadLease reads the Lease of a member of a Builtin or Leases ring.
func ReadLease(ring string, lease *coordinationv1.Lease) Lease {
	holder, seconds := ptr.Deref(lease.Spec.HolderIdentity, ""), ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)
	read := Lease{
		Name: lease.Name, UID: lease.UID, Ended: holder == "",
		Duration:    time.Duration(min(seconds, v1alpha1.MaxLeaseDurationSeconds)) * time.Second,
		Leaving:     lease.Annotations[v1alpha1.AnnotationLeaving] == "true",
		NotServing:  printable(lease.Annotations[v1alpha1.AnnotationProblem]),
		WithObjects: lease.Annotations[v1alpha1.AnnotationProblemWithObjects] == "true",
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

// Serving reports whether a member has no problem of its own. One with its objects would follow the
// partitions from member to member, and stop the work on the others that moved with them.
func (l Lease) Serving() bool { return l.NotServing == "" || l.WithObjects }

// printable makes one short line of text that anyone who can write a Lease may have chosen.
func printable(text string) string {
	const maxBytes = 300
	var line strings.Builder
	for _, r := range strings.Join(strings.Fields(text), " ") {
		if !unicode.IsPrint(r) {
			r = '?'
		}
		if line.Len()+utf8.RuneLen(r) > maxBytes {
			return line.String() + "..."
		}
		line.WriteRune(r)
	}
	return line.String()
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
	version               string
	serving               bool
	since, servingChanged time.Time
}

// Seen returns a Lease's StillSince and ServingChanged. now must be read after the Lease was.
func (s Sightings) Seen(lease types.UID, resourceVersion string, serving bool, now time.Time) (stillSince, servingChanged time.Time) {
	last, known := s[lease]
	if !known || last.version != resourceVersion {
		last.version, last.since = resourceVersion, now
	}
	if !known || last.serving != serving {
		last.serving, last.servingChanged = serving, now
	}
	s[lease] = last
	return last.since, last.servingChanged
}
