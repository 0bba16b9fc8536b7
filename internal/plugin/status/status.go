// Package status reports who holds a Ring's partitions and objects, and what is waiting.
package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/balance"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/ring/placement"
)

// pollInterval is how often a watch polls for changes that cause no Ring event, such as an expired Lease.
const pollInterval = 2 * time.Second

// namedWaiting is how many of the waiting objects a report names.
const namedWaiting = 5

// Reporter makes reports. It caches its counts of objects, because listing them is slow.
type Reporter struct {
	Cluster *cluster.Cluster
	// Ring names the Ring to report on, or is empty for all.
	Ring string
	// Namespace limits the counts of objects, unless it is empty.
	Namespace string

	counts map[string]*objectCounts
}

// Report reads the Rings and their Leases, and their objects if the last count is no longer fresh.
func (r *Reporter) Report(ctx context.Context) (Report, error) {
	rings, err := r.Cluster.RingOrAll(ctx, r.Ring)
	if err != nil {
		return Report{}, err
	}
	report, counts := Report{Server: r.server(ctx), Rings: []Ring{}}, map[string]*objectCounts{}
	latest, err := r.latestEvents(ctx)
	if err != nil && len(rings) > 0 {
		report.EventsError = err.Error()
	}
	for _, ring := range rings {
		members, membersErr := r.Cluster.Members(ctx, &ring)
		version := fmt.Sprint(ring.UID, "/", ring.Generation)
		count := r.counts[version]
		if count == nil || time.Now().After(count.freshUntil) {
			if r.counts != nil && (count == nil || len(count.problems) > 0) {
				// A new or edited Ring may name a resource that is new too.
				if err := r.Cluster.Rediscover(ctx); err != nil {
					return Report{}, err
				}
			}
			count, err = r.countObjects(ctx, &ring, members)
			if err != nil {
				clear(r.counts) // The resource may be gone, so the next report reads discovery anew.
				return Report{}, err
			}
		}
		counts[version] = count
		state := describeRing(&ring, members, count)
		state.Stale, state.Events = report.Server.State.Dead(), latest[ring.UID]
		if membersErr != nil {
			state.Warnings = append(state.Warnings, fmt.Sprintf("Cannot tell whether the members are alive: %v", membersErr))
		}
		report.Rings = append(report.Rings, state)
	}
	r.counts = counts
	return report, ctx.Err()
}

func (r *Reporter) server(ctx context.Context) Server {
	leader, err := r.Cluster.Leader(ctx)
	if err != nil {
		return Server{
			cluster.Unknown,
			fmt.Sprintf("Cannot tell whether a Signet server is running, so the conditions may be stale: %v", err),
		}
	}
	return Server{leader.State, leader.String()}
}

// objectCounts counts by partition and shard rather than by member, so it stays valid when partitions move.
type objectCounts struct {
	Objects
	stamped, draining map[membership.Place]int
	keys              *keyCounts

	problems   field.ErrorList
	forbidden  error
	freshUntil time.Time
}

func (r *Reporter) countObjects(
	ctx context.Context, ring *v1alpha1.Ring, members []cluster.Member,
) (*objectCounts, error) {
	began := time.Now()
	rules, problems := r.Cluster.Stamper(ring)
	count := &objectCounts{stamped: map[membership.Place]int{}, draining: map[membership.Place]int{}, problems: problems}
	count.keys = newKeyCounts(members, r.Namespace != "")
	err := scan.Walk(ctx, rules, r.Cluster.Source(r.Namespace), func(result scan.Result) {
		obj := result.Object
		if place, placed := rules.PlaceOf(obj.Labels); placed {
			count.Stamped++
			count.stamped[place]++
			count.keys.add(place.Partition, result)
			if rules.DrainRequested(obj.Labels) {
				count.draining[place]++
			}
		}
		// Rules that compiled with problems may give the wrong stamps, so nothing counts as waiting then.
		if len(problems) == 0 && !obj.Carries(result.Desired) {
			count.Waiting++
			if count.Waiting <= namedWaiting {
				count.FirstWaiting = append(count.FirstWaiting, scan.Name(obj))
			}
		}
	})
	if apierrors.IsForbidden(err) {
		count.forbidden, err = err, nil
	}
	// Keeping the counts this long means that a watch spends at most a tenth of its time listing.
	count.freshUntil = time.Now().Add(max(9*time.Since(began), pollInterval))
	return count, err
}

func (c *objectCounts) heldBy(kind membership.Kind, member cluster.Member) (objects, draining, unserved int) {
	for place, n := range c.stamped {
		if kind.Holds(member.Serving(), place) {
			objects += n
			draining += c.draining[place]
		}
		if member.Unserved.Has(place.Partition) {
			unserved += n
		}
	}
	return objects, draining, unserved
}

func (c *objectCounts) byPartition(kind membership.Kind, member cluster.Member) map[int]float64 {
	objects := map[int]float64{}
	for p := range member.Partitions.All() {
		objects[p] = 0
	}
	for place, n := range c.stamped {
		if kind.Holds(member.Row, place) {
			objects[place.Partition] += float64(n)
		}
	}
	return objects
}

func describeRing(ring *v1alpha1.Ring, members []cluster.Member, count *objectCounts) Ring {
	layout := placement.Of(ring)
	state := Ring{
		Name: ring.Name, Type: ring.Spec.Members.Type, Partitions: int(ring.Spec.Partitions), Epoch: ring.Status.Epoch,
		Conditions: append([]metav1.Condition{}, ring.Status.Conditions...), Members: []Member{},
		BalanceBy: layout.BalanceBy, MembersNeeded: int(ptr.Deref(ring.Status.MembersNeeded, 0)),
		Pools: balance.Pools(ring, members),
	}
	if count.forbidden == nil {
		state.Objects = new(count.Objects)
		state.Objects.Unheld = count.Stamped
	}
	unassigned := v1alpha1.FirstPartitions(state.Partitions).Union(layout.Pinned)
	state.PinnedPartitions = layout.Pinned.Len()
	for _, m := range members {
		member := Member{
			Cordoned: m.Cordoned, Activity: m.Activity, ServingCount: m.StillServes.Len(),
			Name: m.Name, State: m.State, Partitions: m.Partitions.String(), PartitionCount: m.Partitions.Len(),
			Releasing: m.Releasing.String(), ReleasingCount: m.Releasing.Len(), Problem: m.Problem,
			Revision: m.Revision, Pod: m.Pod, Pool: m.Pool, Weight: m.Weight,
			Unserved: m.Unserved.String(), UnservedCount: m.Unserved.Len(),
		}
		if state.Objects != nil {
			objects, draining, unserved := count.heldBy(membership.Of(ring), m)
			member.Objects, member.Draining = &objects, draining
			state.Objects.Unserved += unserved
			if !m.State.Dead() {
				state.Objects.Unheld -= objects
			}
		}
		unassigned = unassigned.Difference(m.Partitions)
		state.Members = append(state.Members, member)
	}
	state.Deleting = ring.DeletionTimestamp != nil
	state.addLoad(ring, members, count)
	state.Unassigned, state.Warnings = unassigned.String(), warnings(ring, members, count)
	return state
}

func warnings(ring *v1alpha1.Ring, members []cluster.Member, count *objectCounts) (lines []string) {
	if ring.DeletionTimestamp != nil {
		lines = append(lines, "The Ring is being deleted. If no server is running, kubectl signet cleanup "+ring.Name+
			" finishes that.")
	} else if ring.Status.ObservedGeneration != ring.Generation {
		lines = append(
			lines, "No server has acted on this version of the Ring. If that lasts, check that the Signet server is running.",
		)
	}
	// A listed shard is not replaced, and the Assigned condition says what becomes of its objects.
	// The members of a deleted Ring stop on purpose.
	if len(ring.Spec.Members.Names) == 0 && ring.DeletionTimestamp == nil &&
		slices.ContainsFunc(members, func(m cluster.Member) bool { return m.State.Dead() }) {
		lines = append(
			lines,
			"The table names a member that has stopped. If it is not replaced within its Lease's duration, check that the "+
				"Signet server is running.",
		)
	}
	for _, problem := range count.problems {
		lines = append(lines, "Nothing is stamped until this is fixed: "+problem.Error())
	}
	if count.forbidden != nil {
		lines = append(lines, fmt.Sprintf("Objects were not counted; -n counts one namespace: %v", count.forbidden))
	}
	return lines
}
