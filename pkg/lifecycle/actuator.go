// Package lifecycle drives an [Actuator] through the life of an object: the finalizer goes on
// before the first side effect and comes off after the last, status is saved whether or not the
// actuator fails, and a paused object is left alone.
//
// It works on any manager, and on a shard.Member. [StatusPatcher] and [OwnerResolver] can be used
// by themselves.
package lifecycle

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Actuator does the work that an object stands for. Both methods must be safe to repeat.
//
// They report by changing obj's status, which is saved even if they fail. Other changes to obj are
// not saved. An error is retried with back-off, unless it is a reconcile.TerminalError, and is
// reported on the object: see Options.ErrorCondition.
type Actuator[T client.Object] interface {
	// Reconcile creates or updates whatever a live object describes.
	Reconcile(ctx context.Context, obj T) (Result, error)
	// Delete removes whatever Reconcile made. obj is being deleted, and has just been read uncached.
	// Delete is called even if Reconcile never was.
	Delete(ctx context.Context, obj T) (DeleteResult, error)
}

// PauseObserver is an Actuator that is told when an object is paused, so that it can say so in status.
type PauseObserver[T client.Object] interface {
	// Paused is called in place of Reconcile and Delete. Release counts only if obj is being deleted.
	Paused(ctx context.Context, obj T) (DeleteResult, error)
}

// Result says when an object should be reconciled again even if it does not change.
type Result struct {
	// Waiting means that the work is not finished: requeue after Options.WaitPeriod rather than
	// Options.SyncPeriod.
	Waiting bool
	// RequeueAfter, if positive, is used in place of either period.
	RequeueAfter time.Duration
}

// DeleteResult is a Result that also says whether the deletion may complete.
type DeleteResult struct {
	Result
	// Release removes the finalizer, unless there is an error. Without it, the object counts as waiting.
	Release bool
}

// Options configure a Reconciler.
type Options[T client.Object] struct {
	// Finalizer is put on each object before the first Reconcile. Without one, Delete is never called.
	// If a Ring names it too, Delete is called even for an object that is deleted right after its creation.
	Finalizer string
	// NeverAddFinalizer leaves it to someone else, such as a Ring, to add the finalizer. Reconcile then runs without it
	// too.
	NeverAddFinalizer bool

	// WaitPeriod is the time until a waiting or paused object is reconciled again. The default is 10 seconds.
	WaitPeriod time.Duration
	// SyncPeriod is the same for a finished object. The default, zero, is never.
	SyncPeriod time.Duration

	// Owners are the kinds of owner whose pause an object inherits. They are read and watched in the
	// form given here: typed, unstructured or metadata only.
	Owners []client.Object

	// SerializeBy returns a key, such as the namespace. Objects with the same key are not worked on at
	// once; those with an empty key are not held back. That holds only within one Reconciler, so on
	// a Ring give such objects one partition with a keyExpression.
	// An object whose key is taken tries again after 50 to 250 ms, in no set order, which resets its back-off.
	SerializeBy func(obj T) string

	// ErrorCondition is the type of the condition that holds the actuator's error until it next succeeds. The default
	// is DefaultErrorCondition; two controllers of one kind need a type each. Only a custom resource gets the
	// condition, and not if the actuator reports the failure in one of its own. Any object gets a Warning Event.
	ErrorCondition string
	// DisableErrorReports turns off that condition and that Event. Whoever may read them sees the error's text.
	DisableErrorReports bool

	// Workers is how many objects are worked on at once. The default is the manager's, usually one.
	Workers int
}
