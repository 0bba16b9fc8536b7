// Package shard runs a controller as one of many active replicas, each with its own share of a
// Ring's objects.
//
// [Join] returns a [Member], which is a manager.Manager with a cache and a client of its own. Build
// controllers on it as on any manager, and wrap each reconciler in [Guard]. Then:
//
//   - The cache holds only the member's partitions of the Ring's kinds, and follows the table
//     without a restart. Other kinds are cached whole.
//   - A read in a reconcile gives the unsharded answer. If that takes other members' objects, the
//     member caches that kind whole from then on. [OwnShare] avoids that.
//   - No two members reconcile an object at once, and a new holder starts from a cache that has the
//     previous holder's last write. [Go] extends that to work that outlives a reconcile.
//   - An object that moves to another member looks like no event at all. On arrival it looks like
//     a creation, as it does when a controller starts, and is queued behind edits.
//   - Once the member's Lease has run out, its client refuses to write and its reconciles are
//     cancelled. It then joins again as a new member.
//   - With [Elect], the same program runs on a cluster that has no Ring, or no Signet.
//
// A request that has already been sent, and a call to a system other than the API server, cannot be
// fenced. A deletion that happens during a handover is seen only if the object has a finalizer.
//
// Controllers on the plain manager are not affected: they stay leader-elected and see everything.
package shard
