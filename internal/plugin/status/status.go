// Package status reports who holds a Ring's partitions and objects, and what is waiting.
package status

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
)

// Report is the output of kubectl signet status.
type Report struct {
	Server Server `json:"server"`
	Rings  []Ring `json:"rings"`
}

// Server says whether anybody is writing the Rings' status. It has no time of renewal, which would
// make a watch print every report.
type Server struct {
	State   cluster.State `json:"state"`
	Message string        `json:"message"`
}

// Ring is the state of one Ring.
type Ring struct {
	Name       string               `json:"name"`
	Type       v1alpha1.MembersType `json:"type"`
	Partitions int                  `json:"partitions"`
	Epoch      int64                `json:"epoch"`
	Conditions []metav1.Condition   `json:"conditions"`
	// Stale is whether the conditions and the table are only the last word of a server that has stopped.
	Stale   bool     `json:"stale,omitempty"`
	Members []Member `json:"members"`
	// Unassigned are the partitions that no member may act on, such as "0-119".
	Unassigned string `json:"unassigned"`
	// Objects is absent if they could not be listed.
	Objects  *Objects `json:"objects,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Member is one member and its share.
type Member struct {
	Name           string        `json:"name"`
	State          cluster.State `json:"state"`
	Partitions     string        `json:"partitions"`
	PartitionCount int           `json:"partitionCount"`
	// Releasing are the partitions whose handover waits for this member.
	Releasing      string `json:"releasing,omitempty"`
	ReleasingCount int    `json:"releasingCount,omitempty"`
	Objects        *int   `json:"objects,omitempty"`
	// Draining counts the objects whose move waits for this member.
	Draining int `json:"draining,omitempty"`
	// Problem is the member's own word on why it cannot serve.
	Problem string `json:"problem,omitempty"`
}

// Objects counts a Ring's objects.
type Objects struct {
	// Stamped have a partition. Unheld are those among them that no live member holds.
	Stamped int `json:"stamped"`
	Unheld  int `json:"unheld"`
	// Waiting are yet to get, change or lose a stamp. FirstWaiting names some.
	Waiting      int      `json:"waiting"`
	FirstWaiting []string `json:"firstWaiting,omitempty"`
}

// Reporter makes reports, and between them remembers its counts of objects.
type Reporter struct {
	Cluster *cluster.Cluster
	// Ring is the one to report on; empty for all.
	Ring string
	// Namespace limits the counts; empty for all.
	Namespace string

	counts map[string]*census
}

// Report reads the Rings and their Leases, and their objects if the last count is no longer fresh.
func (r *Reporter) Report(ctx context.Context) (Report, error) {
	rings, err := r.Cluster.RingOrAll(ctx, r.Ring)
	if err != nil {
		return Report{}, err
	}
	report, counts := Report{Server: r.server(ctx), Rings: []Ring{}}, map[string]*census{}
	for _, ring := range rings {
		version := fmt.Sprint(ring.UID, "/", ring.Generation)
		count := r.counts[version]
		if count == nil || time.Now().After(count.freshUntil) {
			if r.counts != nil && (count == nil || len(count.problems) > 0) {
				// A new or edited Ring may name a resource that is new too.
				if err := r.Cluster.Rediscover(ctx); err != nil {
					return Report{}, err
				}
			}
			if count, err = takeCensus(ctx, r.Cluster, &ring, r.Namespace); err != nil {
				clear(r.counts) // The resource may be gone, so the next report reads discovery anew.
				return Report{}, err
			}
		}
		counts[version] = count
		members, err := r.Cluster.Members(ctx, &ring)
		state := describe(&ring, members, count)
		state.Stale = report.Server.State.Dead()
		if err != nil {
			state.Warnings = append(state.Warnings, fmt.Sprintf("Cannot tell whether the members are alive: %v", err))
		}
		report.Rings = append(report.Rings, state)
	}
	r.counts = counts
	return report, ctx.Err()
}

func (r *Reporter) server(ctx context.Context) Server {
	leader, err := r.Cluster.Leader(ctx)
	if err != nil {
		return Server{cluster.Unknown, fmt.Sprintf("Cannot tell whether a Signet server is running, so the conditions may be stale: %v", err)}
	}
	return Server{leader.State, leader.String()}
}

func describe(ring *v1alpha1.Ring, members []cluster.Member, count *census) Ring {
	state := Ring{
		Name: ring.Name, Type: ring.Spec.Members.Type, Partitions: int(ring.Spec.Partitions), Epoch: ring.Status.Epoch,
		Conditions: append([]metav1.Condition{}, ring.Status.Conditions...), Members: []Member{},
	}
	if count.forbidden == nil {
		state.Objects = new(count.Objects)
		state.Objects.Unheld = count.Stamped
	}
	unassigned, dead := v1alpha1.FirstPartitions(state.Partitions), 0
	for _, m := range members {
		member := Member{
			Name: m.Name, State: m.State, Partitions: m.Partitions.String(), PartitionCount: m.Partitions.Len(),
			Releasing: m.Releasing.String(), ReleasingCount: m.Releasing.Len(), Problem: m.Problem,
		}
		if state.Objects != nil {
			share := count.shareOf(m)
			member.Objects, member.Draining = &share.objects, share.draining
			if !m.State.Dead() {
				state.Objects.Unheld -= share.objects
			}
		}
		if m.State.Dead() {
			dead++
		}
		unassigned = unassigned.Difference(m.Partitions)
		state.Members = append(state.Members, member)
	}
	state.Unassigned, state.Warnings = unassigned.String(), warnings(ring, count, dead)
	return state
}

func warnings(ring *v1alpha1.Ring, count *census, dead int) (lines []string) {
	if ring.DeletionTimestamp != nil {
		lines = append(lines, "The Ring is being deleted. With no server running, kubectl signet cleanup "+ring.Name+" finishes that.")
	} else if ring.Status.ObservedGeneration != ring.Generation {
		lines = append(lines, "No server has acted on this version of the Ring. If that lasts, check that the Signet server is running.")
	}
	if dead > 0 {
		lines = append(lines, "The table names a member that has stopped. If it is not replaced within its Lease's duration, check that the Signet server is running.")
	}
	for _, problem := range count.problems {
		lines = append(lines, "Nothing is stamped until this is fixed: "+problem.Error())
	}
	if count.forbidden != nil {
		lines = append(lines, fmt.Sprintf("Objects were not counted; -n counts one namespace: %v", count.forbidden))
	}
	return lines
}
