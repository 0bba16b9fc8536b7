package builtin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/contest"
	"github.com/signet-k8s/signet/internal/notfound"
	"github.com/signet-k8s/signet/internal/reconcile/events"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

const writesAtOnce = 4

// deletionBackoff counts the passes that write to dependents which have come, or come back, since the
// first. It is short because the owner waits meanwhile. After its rounds they are left to the garbage collector.
var deletionBackoff = contest.Backoff{Free: 1, First: 250 * time.Millisecond, Longest: time.Second}

// purge is one pass over the family of a deleted owner. It deletes, and waits for, only what the
// garbage collector would delete once that owner was gone.
type purge struct {
	*actuator
	root     *object
	deletion *deletion
	paused   bool
}

// outcome is how a pass ended.
type outcome struct {
	// remaining are the dependents, at any depth, that the owner still has to wait for.
	remaining []string
	// headway is whether another pass should follow at once.
	headway bool
	err     error
}

func (p *purge) run(ctx context.Context, list *familyList) (result outcome) {
	if list.err != nil {
		return outcome{err: list.err}
	}
	if p.deletion.untouched == nil {
		p.deletion.untouched, p.deletion.written = sets.New[types.UID](), sets.New[series]()
		for _, obj := range list.dependents {
			p.deletion.untouched.Insert(obj.UID)
		}
	}
	round := contest.Write{Object: p.key(p.root).String(), Goal: string(p.root.UID)}
	wait, contested := p.deleteContests.Wait(round)
	p.deletion.gaveUp = p.deletion.gaveUp || contested
	family, returned := p.gather(ctx, list.dependents)
	if returned != nil {
		p.reportReturn(ctx, round, returned)
	}

	var due []*relative
	awaited := family.awaited(time.Now())
	for _, dependent := range awaited {
		_, goes := dependent.due(time.Now())
		if (dependent.disown || (goes && !p.paused)) && (wait == 0 || !p.cameLate(dependent.Object)) {
			due = append(due, dependent)
		}
	}
	written, conflicts, err := p.writeAll(ctx, due)
	if slices.ContainsFunc(written, p.cameLate) {
		p.deleteContests.Record(round)
	}
	for _, obj := range written {
		p.deletion.untouched.Delete(obj.UID)
		p.deletion.written.Insert(seriesOf(obj))
	}
	// Every moment that the owner is held is one in which a tool can take it for alive, so no further list is
	// made just to see that they have gone.
	if len(written) < len(awaited) || slices.ContainsFunc(awaited, func(r *relative) bool { return !r.doneOnceDeleted(time.Now()) }) {
		for _, dependent := range awaited {
			result.remaining = append(result.remaining, dependent.name())
		}
	}
	// A read that was cut short has made its dependent look as if it were to stay.
	result.err = cmp.Or(err, ctx.Err())
	// An object that conflicts for long is written all the time, and is left to the polls.
	result.headway = result.err == nil && (len(written) > 0 || (conflicts && time.Since(p.deletion.firstSeen) < time.Second))
	return result
}

// cameLate reports whether a dependent has come, or come back, since the first pass.
func (p *purge) cameLate(obj *stamp.Object) bool {
	return !obj.Deleting() && !p.deletion.untouched.Has(obj.UID)
}

// gather returns the family that goes with the root. Once Signet has given up, that leaves out the
// dependents that came late. returned is one of those that replaces an object which it has deleted.
func (p *purge) gather(ctx context.Context, dependents []*stamp.Object) (_ *order, returned *stamp.Object) {
	family := newOrder(p.stampObject(p.root), v1alpha1.ObjectFinalizer(p.rules.Ring.Name))
	judge := newJudge(p.ring, family)
	for _, obj := range dependents {
		if !family.owns(obj) || !judge.inScope(ctx, obj) {
			continue
		}
		// A child goes with its controller whatever its marks, which it often has only as copies of the controller's.
		fate, kept, ours := judge.fate(ctx, obj), obj.Kept() != "" && metav1.GetControllerOfNoCopy(obj) == nil, p.rules.OwnReference(obj)
		// Left in place, Signet's reference would have the garbage collector delete the object.
		disown := (kept || fate == unknown) && ours != nil && family.givesUp(ours.UID) && !obj.Deleting()
		switch {
		case disown:
			family.add(obj, true).disown = true
		case kept || fate != goes:
		case p.deletion.gaveUp && p.cameLate(obj):
			if p.deletion.written.Has(seriesOf(obj)) {
				returned = obj
			}
		default:
			family.add(obj, lifecycle.IsPaused(obj) || judge.changingOwner(ctx, obj))
		}
	}
	return family, returned
}

// reportReturn says that some controller ignores the owner's deletion, and keeps making dependents for it.
func (p *purge) reportReturn(ctx context.Context, round contest.Write, example *stamp.Object) {
	name, writer := example.Resource.Kind+"/"+example.Name, p.objects.OtherWriter(ctx, example, "metadata.ownerReferences")
	p.deleteContests.Report(round, contest.Contest{Field: "the deletion of its dependent " + name, Writer: writer})
	if !p.deletion.reported {
		p.deletion.reported = true
		p.emit(ctx, p.root, state{v1alpha1.ReasonContested, fmt.Sprintf("Dependents such as %s keep being made again, by %s, so they are left to the garbage collector",
			name, cmp.Or(writer, "another writer"))})
	}
}

// writeAll deletes or disowns each dependent, on the condition that it is as it was listed. After a
// conflict, the next pass judges the newer version.
func (p *purge) writeAll(ctx context.Context, due []*relative) (written []*stamp.Object, conflicts bool, err error) {
	var writes errgroup.Group
	writes.SetLimit(writesAtOnce)
	var conflicted atomic.Bool
	done := make([]*stamp.Object, len(due))
	for i, dependent := range due {
		writes.Go(func() error {
			switch err := p.write(ctx, dependent); {
			case err == nil || notfound.Object(err, dependent.Name):
				done[i] = dependent.Object
			case apierrors.IsConflict(err):
				conflicted.Store(true)
			default:
				return fmt.Errorf("%s: %w", dependent.name(), err)
			}
			return nil
		})
	}
	err = writes.Wait()
	return slices.DeleteFunc(done, func(obj *stamp.Object) bool { return obj == nil }), conflicted.Load(), err
}

func (p *purge) write(ctx context.Context, dependent *relative) error {
	if dependent.disown {
		_, err := p.objects.Stamp(ctx, dependent.Object, p.rules.Disown(dependent.Object))
		return err
	}
	target := blank(dependent.Resource.GroupVersionKind())
	target.Namespace, target.Name = dependent.Namespace, dependent.Name
	policy, _ := dependent.due(time.Now())
	err := p.member.GetClient().Delete(ctx, target, client.PropagationPolicy(policy),
		client.Preconditions{UID: &dependent.UID, ResourceVersion: &dependent.ResourceVersion})
	if err == nil {
		p.events().Send(ctx, events.Event{
			Regarding: events.Reference(p.resource, &p.root.ObjectMeta), Related: new(events.Reference(dependent.Resource, &dependent.ObjectMeta)),
			Reason: events.ReasonDependentDeleted, Note: "Deleted " + dependent.name() + ", which depends on it",
		})
	}
	return err
}
