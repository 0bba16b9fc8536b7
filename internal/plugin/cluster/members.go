package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/assign"
	"github.com/signet-k8s/signet/internal/membership"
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
	kind := membership.Of(ring)
	for _, row := range assign.ReadTable(&ring.Status).Rows {
		members = append(members, Member{Row: row, State: Unknown})
	}
	if len(members) == 0 || len(kind.Names) > 0 {
		return members, nil
	}
	leases, err := c.leases(ctx, ring)
	if err != nil {
		return members, err
	}
	for i, member := range members {
		members[i] = readMember(kind, member.Row, leases, c.clock.now())
	}
	return members, nil
}

func readMember(kind membership.Kind, row assign.Row, leases []coordinationv1.Lease, now time.Time) Member {
	member := Member{Row: row, State: Gone}
	at := slices.IndexFunc(leases, func(lease coordinationv1.Lease) bool { return lease.Name == row.Name && kind.ReadLease(&lease).Of(row) })
	if at >= 0 {
		member.State = stateOf(kind, &leases[at], now)
	}
	if !member.State.Dead() {
		member.Problem = text.Clip(leases[at].Annotations[v1alpha1.AnnotationProblem], maxProblemLength)
	}
	return member
}

// LiveShards returns the shards that a Named ring's leaseSelector finds now.
func (c *Cluster) LiveShards(ctx context.Context, ring *v1alpha1.Ring) (names []string, err error) {
	leases, err := c.leases(ctx, ring)
	for _, lease := range leases {
		if kind := membership.Of(ring); kind.ReadLease(&lease).Problem == "" && stateOf(kind, &lease, c.clock.now()) == Live {
			names = append(names, lease.Name)
		}
	}
	return names, err
}

func (c *Cluster) leases(ctx context.Context, ring *v1alpha1.Ring) ([]coordinationv1.Lease, error) {
	selector, err := membership.Of(ring).LeaseSelector()
	if err != nil {
		return nil, fmt.Errorf("spec.members.leaseSelector: %w", err)
	}
	matching := client.MatchingLabelsSelector{Selector: selector}
	// A Builtin ring names no namespace, and the server's may only be a guess, so look in all first.
	var leases coordinationv1.LeaseList
	err = c.Client.List(ctx, &leases, matching, client.InNamespace(ring.Spec.Members.Namespace))
	if apierrors.IsForbidden(err) && ring.Spec.Members.Namespace == "" {
		err = c.Client.List(ctx, &leases, matching, client.InNamespace(c.ServerNamespace()))
	}
	if err != nil {
		return nil, fmt.Errorf("listing the members' Leases: %w", err)
	}
	return leases.Items, nil
}

func stateOf(kind membership.Kind, lease *coordinationv1.Lease, now time.Time) State {
	switch read := kind.ReadLease(lease); {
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
