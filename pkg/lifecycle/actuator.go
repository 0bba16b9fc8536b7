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
// They report status by changing obj's, which is saved even if they fail; other changes to obj are
// not. An error is retried with back-off, unless it is a reconcile.TerminalError.
type Actuator[T client.Object] interface {
	// Reconcile brings the world into line with a live object.
	Reconcile(ctx context.Context, obj T) (Result, error)
	// Delete undoes that for an object that is being deleted, which has just been read uncached. It
	// is called even if Reconcile never was.
	Delete(ctx context.Context, obj T) (DeleteResult, error)
}

// PauseObserver is an Actuator that is told when work is being held, so that it can say so in status.
type PauseObserver[T client.Object] interface {
	// Paused is called in place of Reconcile and Delete. Release counts only if obj is being deleted.
	Paused(ctx context.Context, obj T) (DeleteResult, error)
}

// Result says when an object should be looked at again, besides when it changes.
type Result struct {
	// Waiting means that the work is not finished: look again after Options.WaitPeriod rather than
	// Options.SyncPeriod.
	Waiting bool
	// RequeueAfter, if positive, is used in place of either period.
	RequeueAfter time.Duration
}

// DeleteResult is a Result that also says whether the deletion may complete.
type DeleteResult struct {
	Result
	// Release lets the finalizer go, unless there is an error. Without it, the object is waiting.
	Release bool
}

// Options configure a Reconciler.
type Options[T client.Object] struct {
	// Finalizer is put on each object before the first Reconcile. Without one, Delete is never called.
	// Name it in a Ring too, and even an object that is deleted at once gets its Delete.
	Finalizer string
	// NeverAddFinalizer leaves the adding to someone else, such as a Ring.
	NeverAddFinalizer bool

	// WaitPeriod is the time until a waiting or paused object is looked at again. The default is 10 seconds.
	WaitPeriod time.Duration
	// SyncPeriod is the same for a finished object. The default, zero, is never.
	SyncPeriod time.Duration

	// Owners are the kinds of owner whose pause an object inherits. They are read and watched in the
	// form given here: typed, unstructured or metadata only.
	Owners []client.Object

	// SerializeBy returns a key, such as the namespace. Objects with the same key are not worked on at
	// once; those with an empty key are not held back. It holds within one Reconciler, so on a Ring
	// give such objects one partition with a keyExpression.
	SerializeBy func(obj T) string

	// Workers is how many objects are worked on at once. The default is the manager's, usually one.
	Workers int
}
