package cluster

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/assign"
	"github.com/signet-k8s/signet/internal/plugin/text"
)

// maxProblemLength keeps an annotation, which may have 256 KiB, from filling the screen.
const maxProblemLength = 1024

// State is what a member's Lease says of it. The table alone would not do: with every server down,
// it goes on naming members that have died.
type State string

// The states of a member.
const (
	Live    State = "Live"
	Leaving State = "Leaving"
	// Silent is a member that has not renewed its Lease in time.
	Silent State = "Silent"
	// Gone is one whose Lease has ended or vanished.
	Gone State = "Gone"
	// Unknown is one that keeps no Lease, or whose Lease the user may not read.
	Unknown State = "Unknown"
)

// Dead reports whether the member is known not to be working.
func (s State) Dead() bool { return s == Silent || s == Gone }

// Member is a row of a Ring's table, and its state.
type Member struct {
	assign.Row
	State State
	// Problem is the member's own word on why it cannot serve; empty if it can, or if it is dead.
	Problem string
}

// Members returns a Ring's members. If it cannot read their Leases, it returns them with the error.
func (c *Cluster) Members(ctx context.Context, ring *v1alpha1.Ring) ([]Member, error) {
	var members []Member
	for _, row := range assign.ReadTable(&ring.Status).Rows {
		members = append(members, Member{Row: row, State: Unknown})
	}
	if len(members) == 0 || len(ring.Spec.Members.Names) > 0 {
		return members, nil
	}
	leases, err := c.leases(ctx, ring)
	if err != nil {
		return members, err
	}
	for i, member := range members {
		members[i].State = stateOfRow(ring, member.Row, leases, c.clock.now())
		if !members[i].State.Dead() {
			members[i].Problem = text.Clip(leaseOfRow(ring, member.Row, leases).Annotations[v1alpha1.AnnotationProblem], maxProblemLength)
		}
	}
	return members, nil
}

func stateOfRow(ring *v1alpha1.Ring, row assign.Row, leases []coordinationv1.Lease, now time.Time) State {
	if lease := leaseOfRow(ring, row, leases); lease != nil {
		return stateOf(ring, lease, now)
	}
	return Gone
}

// leaseOfRow knows a Named shard by its name: it carries on under a new Lease if its own is deleted.
func leaseOfRow(ring *v1alpha1.Ring, row assign.Row, leases []coordinationv1.Lease) *coordinationv1.Lease {
	for i, lease := range leases {
		if lease.UID == row.LeaseUID || (lease.Name == row.Name && ring.Spec.Members.Type == v1alpha1.MembersNamed) {
			return &leases[i]
		}
	}
	return nil
}

// LiveShards returns the shards that a Named ring's leaseSelector finds now.
func (c *Cluster) LiveShards(ctx context.Context, ring *v1alpha1.Ring) (names []string, err error) {
	leases, err := c.leases(ctx, ring)
	for _, lease := range leases {
		if assign.ReadShardLease(&lease).Problem == "" && stateOf(ring, &lease, c.clock.now()) == Live {
			names = append(names, lease.Name)
		}
	}
	return names, err
}

func (c *Cluster) leases(ctx context.Context, ring *v1alpha1.Ring) ([]coordinationv1.Lease, error) {
	var matching client.ListOption = client.MatchingLabels{v1alpha1.LabelRing: ring.Name}
	if spec := ring.Spec.Members.LeaseSelector; spec != nil {
		selector, err := metav1.LabelSelectorAsSelector(spec)
		if err != nil {
			return nil, fmt.Errorf("spec.members.leaseSelector: %w", err)
		}
		matching = client.MatchingLabelsSelector{Selector: selector}
	}
	// A Builtin ring names no namespace, and the server's may only be a guess, so look in all first.
	var leases coordinationv1.LeaseList
	err := c.Client.List(ctx, &leases, matching, client.InNamespace(ring.Spec.Members.Namespace))
	if apierrors.IsForbidden(err) && ring.Spec.Members.Namespace == "" {
		err = c.Client.List(ctx, &leases, matching, client.InNamespace(c.ServerNamespace()))
	}
	if err != nil {
		return nil, fmt.Errorf("listing the members' Leases: %w", err)
	}
	return leases.Items, nil
}

func stateOf(ring *v1alpha1.Ring, lease *coordinationv1.Lease, now time.Time) State {
	read := assign.ReadLease(ring.Name, lease)
	if ring.Spec.Members.Type == v1alpha1.MembersNamed {
		read = assign.ReadShardLease(lease)
	}
	switch {
	case read.Ended:
		return Gone
	case now.Sub(renewedAt(lease)) > read.Duration:
		return Silent
	case read.Leaving:
		return Leaving
	default:
		return Live
	}
}

func renewedAt(lease *coordinationv1.Lease) time.Time {
	if lease.Spec.RenewTime != nil {
		return lease.Spec.RenewTime.Time
	}
	return lease.CreationTimestamp.Time
}
