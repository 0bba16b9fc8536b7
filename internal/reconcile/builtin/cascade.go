package builtin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/notfound"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

const writesAtOnce = 4

// deletionBackoff limits the passes that delete dependents created since the first pass. It is short because the owner
// waits meanwhile. Once it has run out, such dependents are left to the garbage collector.
var deletionBackoff = contest.Backoff{Free: 1, First: 250 * time.Millisecond, Longest: time.Second}

// cascade is one pass over the family of a deleted owner. It deletes, and waits for, only what the garbage collector
// would delete once that owner was gone.
type cascade struct {
	*actuator
	root     *object
	deletion *deletion
	paused   bool
}

// outcome is how a pass ended.
type outcome struct {
	// remaining are the dependents, at any depth, that the owner still has to wait for.
	remaining []string
	// progressed is whether another pass should follow at once.
	progressed bool
	err        error
}

func (c *cascade) run(ctx context.Context, list *familyList) (result outcome) {
	if list.err != nil {
		return outcome{err: list.err}
	}
	if c.deletion.untouched == nil {
		c.deletion.untouched, c.deletion.written = sets.New[types.UID](), sets.New[nameSeries]()
		for _, obj := range list.dependents {
			c.deletion.untouched.Insert(obj.UID)
		}
	}
	round := contest.Write{Object: c.key(c.root).String(), Goal: string(c.root.UID)}
	wait, contested := c.deleteContests.Wait(round)
	c.deletion.gaveUp = c.deletion.gaveUp || contested
	nodes, recreated := c.selectDependents(ctx, list.dependents)
	if recreated != nil {
		c.reportRecreated(ctx, round, recreated)
	}

	var due []*node
	awaited := nodes.awaited(time.Now())
	for _, dependent := range awaited {
		_, isDue := dependent.due(time.Now())
		if (dependent.correction != nil || (isDue && !c.paused)) && (wait == 0 || !c.isNew(dependent.Object)) {
			due = append(due, dependent)
		}
	}
	written, conflicts, err := c.writeAll(ctx, due)
	if slices.ContainsFunc(written, c.isNew) {
		c.deleteContests.Record(round)
	}
	for _, obj := range written {
		c.deletion.untouched.Delete(obj.UID)
		c.deletion.written.Insert(seriesOf(obj))
	}
	// If every awaited dependent has just been deleted for good, the owner is released without another list. While it
	// lingers, a tool such as Helm can mistake it for a live object.
	if len(written) < len(awaited) || slices.ContainsFunc(awaited, func(n *node) bool { return !n.doneOnceDeleted(time.Now()) }) {
		for _, dependent := range awaited {
			result.remaining = append(result.remaining, dependent.name())
		}
	}
	// After a timeout, an owner that could not be read has been counted as live, so the pass proves nothing.
	result.err = cmp.Or(err, ctx.Err())
	// Conflicts are retried at once for a second only. After that, the next poll retries them.
	result.progressed = result.err == nil && (len(written) > 0 || (conflicts && time.Since(c.deletion.firstSeen) < time.Second))
	return result
}

// isNew reports whether a dependent has been created, or created again, since the first pass.
func (c *cascade) isNew(obj *stamp.Object) bool {
	return !obj.Deleting() && !c.deletion.untouched.Has(obj.UID)
}

// selectDependents returns the dependents that go with the root. Once Signet has given up on new ones, it leaves those
// out, and recreated is one of them that replaces an object which Signet has deleted.
func (c *cascade) selectDependents(ctx context.Context, dependents []*stamp.Object) (_ *deletionTree, recreated *stamp.Object) {
	nodes := newDeletionTree(c.stampObject(c.root), v1alpha1.ObjectFinalizer(c.rules.Ring.Name))
	owners := newOwnerChecker(c.ring, nodes)
	nodes.above = ownersAmong(nodes.root.Object, dependents)
	for _, obj := range dependents {
		if !nodes.owns(obj) || !owners.inScope(ctx, obj) {
			continue
		}
		// Keep marks do not count on an object with a controller, which often copies its own marks to its children.
		ownersAre, kept := owners.stateOfOwners(ctx, obj), obj.Kept() != "" && metav1.GetControllerOfNoCopy(obj) == nil
		// Left in place, Signet's reference would have the garbage collector delete the object.
		disown, hasOwnReference := c.rules.Disown(obj, nodes.cascadesFrom)
		switch {
		case (kept || ownersAre == ownerUnresolved) && hasOwnReference && !obj.Deleting():
			nodes.add(obj, true).correction = &disown
		case kept || ownersAre != ownerGone:
		case c.deletion.gaveUp && c.isNew(obj):
			if c.deletion.written.Has(seriesOf(obj)) {
				recreated = obj
			}
		default:
			// After an error, the object is protected until a later pass can tell.
			correction, err := owners.correction(ctx, obj)
			nodes.add(obj, lifecycle.IsPaused(obj) || correction != nil || err != nil).correction = correction
		}
	}
	return nodes, recreated
}

// reportRecreated reports a controller that keeps making dependents for the deleted owner.
func (c *cascade) reportRecreated(ctx context.Context, round contest.Write, example *stamp.Object) {
	name, writer := example.Resource.Kind+"/"+example.Name, c.objects.OtherWriter(ctx, example, "metadata.ownerReferences")
	c.deleteContests.Report(round, contest.Contest{Field: "the deletion of its dependent " + name, Writer: writer})
	if !c.deletion.reported {
		c.deletion.reported = true
		c.emit(ctx, c.root, state{v1alpha1.ReasonContested, fmt.Sprintf("Dependents such as %s keep being made again, by %s, so they are left to the garbage collector",
			name, cmp.Or(writer, "another writer"))})
	}
}

// writeAll deletes or corrects each dependent, unless it has changed since it was listed. After such a conflict, the next
// pass decides on the newer version.
func (c *cascade) writeAll(ctx context.Context, due []*node) (written []*stamp.Object, conflicts bool, err error) {
	errs := make([]error, len(due))
	// Each write is tried even after ctx has ended, so that none is left looking as if it had succeeded.
	workqueue.ParallelizeUntil(context.Background(), writesAtOnce, len(due), func(i int) { errs[i] = c.write(ctx, due[i]) })
	for i, dependent := range due {
		switch {
		case notfound.Ignore(errs[i], dependent.Name) == nil:
			written = append(written, dependent.Object)
		case apierrors.IsConflict(errs[i]):
			conflicts = true
		case err == nil:
			err = fmt.Errorf("%s: %w", dependent.name(), errs[i])
		}
	}
	return written, conflicts, err
}

func (c *cascade) write(ctx context.Context, dependent *node) error {
	if dependent.correction != nil {
		_, err := c.objects.Stamp(ctx, dependent.Object, *dependent.correction)
		return err
	}
	target := emptyObject(dependent.Resource.GroupVersionKind())
	target.Namespace, target.Name = dependent.Namespace, dependent.Name
	policy, _ := dependent.due(time.Now())
	err := c.member.GetClient().Delete(ctx, target, client.PropagationPolicy(policy),
		client.Preconditions{UID: &dependent.UID, ResourceVersion: &dependent.ResourceVersion})
	if err == nil {
		c.events().Send(ctx, events.Event{
			Regarding: events.Reference(c.resource.GroupVersionKind(), &c.root.ObjectMeta), Related: new(events.Reference(dependent.Resource.GroupVersionKind(), &dependent.ObjectMeta)),
			Reason: events.ReasonDependentDeleted, Note: "Deleted " + dependent.name() + ", which depends on it",
		})
	}
	return err
}
