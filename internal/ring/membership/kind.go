// Package membership holds what differs between the kinds of members that a Ring can have. The server
// asks a Kind, and only internal/member also goes by spec.members.type. This package does no I/O.
//
// A new kind is a MembersType, a case in Of and, if its members are found or given objects in a new way, a Protocol.
package membership

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/table"
)

// Protocol is how members announce themselves, and how an object passes from one to another.
type Protocol interface {
	// LeaseSelector finds the members' Leases.
	LeaseSelector() (labels.Selector, error)
	ReadLease(*coordinationv1.Lease) balance.Lease
	// Fence edits a Lease so that its member cannot go on using it.
	Fence(*coordinationv1.Lease)

	// Holds reports whether a member works on the objects in a place.
	Holds(table.Row, Place) bool
	// Move edits an object's labels by the next safe step of a move.
	Move(labels.Set, Move) Outcome
	// Release edits an object's labels as its holder does to answer a drain. Released detects that answer.
	Release(labels.Set)
	Released(labels.Set) bool
}

// Kind describes the members of one Ring.
type Kind struct {
	Protocol
	Labels
	// Names are the members, if the Ring lists them. No Lease is read then.
	Names []string
	// AnswersTables is whether members follow the table, and say when they have let a partition go.
	// Otherwise a partition moves at once, and its objects are relabelled afterwards.
	AnswersTables bool
	// ServerReconciles is whether the server's replicas are the members. They keep a condition on each
	// object, and delete the dependents of a deleted owner.
	ServerReconciles bool
}

// Of returns the Kind of a Ring's members. A Ring with no type is Builtin, and so is any type without a case here.
func Of(ring *v1alpha1.Ring) Kind {
	spec := ring.Spec.Members
	keys := Labels{
		PartitionLabel: v1alpha1.PartitionLabel(ring.Name), DrainLabel: v1alpha1.DrainLabel(ring.Name),
		QuarantineLabel: v1alpha1.QuarantineLabel(ring.Name), Keys: placement.KeysOf(ring),
	}
	switch spec.Type {
	case v1alpha1.MembersNamed:
		keys.ShardLabel, keys.ShardDrainLabel = spec.Label, spec.DrainLabel
		return Kind{Protocol: named{keys, spec.LeaseSelector}, Labels: keys, Names: placement.ShardNames(ring)}
	case v1alpha1.MembersLeases:
		return Kind{Protocol: leases{keys, ring.Name}, Labels: keys, AnswersTables: true}
	default:
		return Kind{Protocol: leases{keys, ring.Name}, Labels: keys, AnswersTables: true, ServerReconciles: true}
	}
}

// NeedsRole reports whether the members read the Ring under a ServiceAccount of their own.
func (k Kind) NeedsRole() bool { return k.AnswersTables && !k.ServerReconciles }

// Drains reports whether a holder is asked to let go of an object before that moves.
func (k Kind) Drains() bool { return k.AnswersTables || k.ShardDrainLabel != "" }
