package membership

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/lease"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/internal/text"
)

// leases is the Protocol of Builtin and Leases rings. Members keep a Lease by the Lease protocol, and
// select their objects by partition.
type leases struct {
	Labels
	ring string
}

func (p leases) LeaseSelector() (labels.Selector, error) {
	return labels.SelectorFromValidatedSet(labels.Set{v1alpha1.LabelRing: p.ring}), nil
}

func (p leases) ReadLease(stored *coordinationv1.Lease) balance.Lease {
	holder := lease.Holder(stored)
	read := readProblem(stored)
	read.Name, read.UID, read.Ended = stored.Name, stored.UID, holder == ""
	read.Duration = lease.MemberDuration(stored)
	read.Retention = 10 * time.Second // Long enough for a person to see how it ended.
	// An elected replica is only ever waited for. It gets no share, and so has no part in a rollout.
	read.Leaving = stored.Annotations[v1alpha1.AnnotationLeaving] == "true" ||
		stored.Annotations[v1alpha1.AnnotationElected] == "true"
	read.Created, read.Revision = stored.CreationTimestamp.Time, printable(stored.Annotations[v1alpha1.AnnotationRevision])
	read.Acquired = ptr.Deref(stored.Spec.AcquireTime, metav1.MicroTime{}).Time
	read.Renewed = ptr.Deref(stored.Spec.RenewTime, metav1.MicroTime{}).Time
	if pod := stored.Annotations[v1alpha1.AnnotationPod]; pod != "" && len(validation.IsDNS1123Subdomain(pod)) == 0 {
		read.Pod = pod
	}
	read.Unheld = text.ClipLine(stored.Annotations[v1alpha1.AnnotationUnheld], 1500)
	readPlacement(stored.Annotations, &read)
	readActivity(stored.Annotations, &read)
	var err error
	read.Pending, err = v1alpha1.ParsePartitionSet(stored.Annotations[v1alpha1.AnnotationPending])
	if err != nil {
		read.Ignored = append(read.Ignored, v1alpha1.AnnotationPending+" must be a set of partitions")
	}
	read.StillServes, err = v1alpha1.ParsePartitionSet(stored.Annotations[v1alpha1.AnnotationServing])
	if err != nil {
		read.Ignored = append(read.Ignored, v1alpha1.AnnotationServing+" must be a set of partitions")
	}
	read.Answer, err = v1alpha1.ParseAnswer(stored.Annotations)
	switch {
	case stored.Labels[v1alpha1.LabelRing] != p.ring:
		read.Problem = "it has lost the label " + v1alpha1.LabelRing
	case holder != stored.Name:
		read.Problem = "holderIdentity must be the Lease's own name"
	case read.Duration <= 0 || read.Duration != lease.Duration(stored):
		read.Problem = fmt.Sprintf("leaseDurationSeconds must be 1 to %d", v1alpha1.MaxLeaseDurationSeconds)
	case err != nil:
		read.Problem = err.Error()
	}
	return read
}

// readPlacement reads a member's pool, weight and load. A weight or a load that is wrong counts as none.
func readPlacement(annotations map[string]string, read *balance.Lease) {
	read.Pool = printable(annotations[v1alpha1.AnnotationPool])
	if text := annotations[v1alpha1.AnnotationWeight]; text != "" {
		if weight, err := strconv.Atoi(text); err == nil && weight >= 1 && weight <= v1alpha1.MaxWeight {
			read.Weight = weight
		} else {
			read.Ignored = append(read.Ignored,
				fmt.Sprintf("%s must be a whole number from 1 to %d", v1alpha1.AnnotationWeight, v1alpha1.MaxWeight))
		}
	}
	if text := annotations[v1alpha1.AnnotationLoad]; text != "" {
		var err error
		read.Load, err = load.Parse(text)
		if err != nil {
			read.Ignored = append(read.Ignored, v1alpha1.AnnotationLoad+" "+err.Error())
		}
	}
}

// readActivity reads what a member says of its reconciles. Whatever is wrong counts as not said.
func readActivity(annotations map[string]string, read *balance.Lease) {
	read.Activity = activity.Parse(annotations[v1alpha1.AnnotationActivity])
	read.Blockers = activity.ParseWork(annotations[v1alpha1.AnnotationBlockedBy])
	read.Undecodable = activity.ParseWork(annotations[v1alpha1.AnnotationUndecodable])
	read.Cleared = strings.Split(annotations[v1alpha1.AnnotationCleared], ",")
	read.Launcher = annotations[v1alpha1.AnnotationLauncher] == "true"
	read.ChildCrash = activity.ParseCrash(annotations[v1alpha1.AnnotationChildCrash])
}

// readProblem reads only what a Lease of any Ring says about its member's ability to serve.
func readProblem(lease *coordinationv1.Lease) balance.Lease {
	return balance.Lease{
		NotServing:  printable(lease.Annotations[v1alpha1.AnnotationProblem]),
		WithObjects: lease.Annotations[v1alpha1.AnnotationProblemWithObjects] == "true",
	}
}

// printable turns untrusted text from a Lease into one short line without control characters.
func printable(s string) string { return text.ClipLine(s, 300) }

func (leases) Fence(lease *coordinationv1.Lease) { lease.Spec.HolderIdentity = nil }

func (leases) Holds(member table.Row, place Place) bool {
	return member.Partitions.Has(place.Partition)
}

// Move keeps an object in quarantine drained, which every member already takes for a reason to leave it alone.
func (p leases) Move(on labels.Set, m Move) Outcome {
	from, placed := p.PlaceOf(on)
	if m.Deleting {
		delete(on, p.QuarantineLabel)
	}
	if placed && m.Deleting {
		m.To = from // Its holder must be free to finalize it.
	}
	released, quarantined := p.Released(on), p.IsQuarantined(on)
	if placed && (from != m.To || quarantined) && !released {
		on[p.DrainLabel] = v1alpha1.DrainRequested
		return Outcome{Draining: true}
	}
	p.SetPlace(on, m.To)
	if quarantined {
		p.Release(on)
		return Outcome{Moves: !placed || from != m.To}
	}
	delete(on, p.DrainLabel)
	// Dependents of a released object may have moved ahead of it, even if it now stays.
	return Outcome{Moves: !placed || released}
}

func (p leases) Release(on labels.Set) { on[p.DrainLabel] = v1alpha1.DrainReleased }

func (p leases) Released(on labels.Set) bool { return on[p.DrainLabel] == v1alpha1.DrainReleased }
