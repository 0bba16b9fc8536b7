// Package cascade deletes the dependents of a Builtin ring's deleted owners. It deletes, and waits for, only what the
// garbage collector would delete once that owner was gone.
//
//	tree.go      decides which dependent goes next, without I/O
//	deletion.go  keeps an owner's state between passes
//	lists.go     lists the families
//	owners.go    reads a dependent's other owners
//	pass.go      carries out one pass
package cascade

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
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/notfound"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

const writesAtOnce = 4

// Backoff limits the passes that delete dependents created since the first pass. It is short because the owner
// waits meanwhile. Once it has run out, such dependents are left to the garbage collector.
var Backoff = contest.Backoff{Free: 1, First: 250 * time.Millisecond, Longest: time.Second}

// Deleter makes the passes of one Ring's member.
type Deleter struct {
	Rules *stamp.Rules
	// Ready is whether the Ring is.
	Ready bool
	// Client deletes, and Live reads namespaces.
	Client    client.Writer
	Live      client.Reader
	Objects   *objects.Client
	Discovery *discovery.DiscoveryClient
	// Events returns the Sender, which is named after the member's current Lease.
	Events func() events.Sender
	// Contests must have been made with Backoff.
	Contests *contest.Tracker
}

// Outcome is how a pass ended.
type Outcome struct {
	// Remaining are the dependents, at any depth, that the owner still has to wait for.
	Remaining []string
	// Progressed is whether another pass should follow at once.
	Progressed bool
	// Watched is whether watches of the owner's partition would show the end of each wait.
	Watched bool
	Err     error
}

// Pass goes once over the listed family of a deleted owner. If that is paused, it corrects references but deletes
// nothing.
func (d *Deleter) Pass(ctx context.Context, root *stamp.Object, deletion *Deletion, list *List, paused bool) Outcome {
	p := pass{deleter: d, root: root, deletion: deletion, paused: paused}
	return p.run(ctx, list)
}

func (d *Deleter) newOwnerChecker(tree *deletionTree) *ownerChecker {
	return &ownerChecker{
		rules: d.Rules, ready: d.Ready, objects: d.Objects, discovery: d.Discovery, namespaces: d.Live, tree: tree,
		served: map[string]*metav1.APIResourceList{},
		states: map[referenceInNamespace]ownerState{},
		named:  map[stamp.ID]*stamp.Object{},
	}
}

// pass is one call of Pass.
type pass struct {
	deleter  *Deleter
	root     *stamp.Object
	deletion *Deletion
	paused   bool
}

func (p *pass) run(ctx context.Context, list *List) (result Outcome) {
	if list.err != nil {
		return Outcome{Err: list.err}
	}
	if p.deletion.untouched == nil {
		p.deletion.untouched, p.deletion.written = sets.New[types.UID](), sets.New[nameSeries]()
		for _, obj := range list.dependents {
			p.deletion.untouched.Insert(obj.UID)
		}
	}
	round := contest.Write{Object: p.root.ID().String(), Goal: string(p.root.UID)}
	wait, contested := p.deleter.Contests.Wait(round)
	p.deletion.gaveUp = p.deletion.gaveUp || contested
	nodes, recreated := p.selectDependents(ctx, list.dependents)
	if recreated != nil {
		p.reportRecreated(ctx, round, recreated)
	}

	var due []*node
	awaited := nodes.awaited(time.Now())
	for _, dependent := range awaited {
		_, isDue := dependent.due(time.Now())
		if (dependent.correction != nil || (isDue && !p.paused)) && (wait == 0 || !p.deletion.isNew(dependent.Object)) {
			due = append(due, dependent)
		}
	}
	written, conflicts, err := p.writeAll(ctx, due)
	if slices.ContainsFunc(written, p.deletion.isNew) {
		p.deleter.Contests.Record(round)
	}
	for _, obj := range written {
		p.deletion.untouched.Delete(obj.UID)
		p.deletion.written.Insert(seriesOf(obj))
	}
	// If every awaited dependent has just been deleted for good, the owner is released without another list. While it
	// lingers, a tool such as Helm can mistake it for a live object.
	if len(written) < len(awaited) ||
		slices.ContainsFunc(awaited, func(n *node) bool { return !n.doneOnceDeleted(time.Now()) }) {
		for _, dependent := range awaited {
			result.Remaining = append(result.Remaining, dependent.name())
		}
	}
	// After a timeout, an owner that could not be read has been counted as live, so the pass proves nothing.
	result.Err = cmp.Or(err, ctx.Err())
	// Conflicts are retried at once for a second only. After that, the next poll retries them.
	result.Progressed = result.Err == nil &&
		(len(written) > 0 || (conflicts && time.Since(p.deletion.FirstSeen) < time.Second))
	partition := p.deleter.Rules.PartitionLabel
	result.Watched = result.Err == nil && !slices.ContainsFunc(awaited, func(n *node) bool {
		return !nodes.onlyHasToGo(n) || n.Labels[partition] != p.root.Labels[partition]
	})
	return result
}

// selectDependents returns the dependents that go with the root. Once Signet has given up on new ones, it leaves those
// out, and recreated is one of them that replaces an object which Signet has deleted.
func (p *pass) selectDependents(
	ctx context.Context, dependents []*stamp.Object,
) (_ *deletionTree, recreated *stamp.Object) {
	nodes := newDeletionTree(p.root, v1alpha1.ObjectFinalizer(p.deleter.Rules.Ring.Name))
	owners := p.deleter.newOwnerChecker(nodes)
	nodes.above = ownersAmong(nodes.root.Object, dependents)
	for _, obj := range dependents {
		if !nodes.owns(obj) || !owners.inScope(ctx, obj) {
			continue
		}
		// Keep marks do not count on an object with a controller, which often copies its own marks to its children.
		ownersAre, kept := owners.stateOfOwners(ctx, obj), obj.Kept() != "" && metav1.GetControllerOfNoCopy(obj) == nil
		// Left in place, Signet's reference would have the garbage collector delete the object.
		disown, hasOwnReference := p.deleter.Rules.Disown(obj, nodes.cascadesFrom)
		switch {
		case (kept || ownersAre == ownerUnresolved) && hasOwnReference && !obj.Deleting():
			nodes.add(obj, true).correction = &disown
		case kept || ownersAre != ownerGone:
		case p.deletion.gaveUp && p.deletion.isNew(obj):
			if p.deletion.written.Has(seriesOf(obj)) {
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
func (p *pass) reportRecreated(ctx context.Context, round contest.Write, example *stamp.Object) {
	name := example.Resource.Kind + "/" + example.Name
	writer := p.deleter.Objects.OtherWriter(ctx, example, "metadata.ownerReferences")
	p.deleter.Contests.Report(round, contest.Contest{Field: "the deletion of its dependent " + name, Writer: writer})
	if !p.deletion.reported {
		p.deletion.reported = true
		note := fmt.Sprintf("Dependents such as %s keep being made again, by %s, so they are left to the garbage collector",
			name, cmp.Or(writer, "another writer"))
		p.deleter.Events().Warn(ctx, p.root.Resource.GroupVersionKind(), p.root, v1alpha1.ReasonContested, note)
	}
}

// writeAll deletes or corrects each dependent, unless it has changed since it was listed. After such a conflict, the
// next pass decides on the newer version.
func (p *pass) writeAll(ctx context.Context, due []*node) (written []*stamp.Object, conflicts bool, err error) {
	errs := make([]error, len(due))
	// Each write is tried even after ctx has ended, so that none is left looking as if it had succeeded.
	workqueue.ParallelizeUntil(context.Background(), writesAtOnce, len(due), func(i int) {
		errs[i] = p.write(ctx, due[i])
	})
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

func (p *pass) write(ctx context.Context, dependent *node) error {
	if dependent.correction != nil {
		_, err := p.deleter.Objects.Stamp(ctx, dependent.Object, *dependent.correction)
		return err
	}
	target := &metav1.PartialObjectMetadata{}
	target.SetGroupVersionKind(dependent.Resource.GroupVersionKind())
	target.Namespace, target.Name = dependent.Namespace, dependent.Name
	policy, _ := dependent.due(time.Now())
	err := p.deleter.Client.Delete(ctx, target, client.PropagationPolicy(policy),
		client.Preconditions{UID: &dependent.UID, ResourceVersion: &dependent.ResourceVersion})
	if err == nil {
		p.deleter.Events().Send(ctx, events.Event{
			Regarding: events.Reference(p.root.Resource.GroupVersionKind(), &p.root.ObjectMeta),
			Related:   new(events.Reference(dependent.Resource.GroupVersionKind(), &dependent.ObjectMeta)),
			Reason:    events.ReasonDependentDeleted, Note: "Deleted " + dependent.name() + ", which depends on it",
		})
	}
	return err
}
