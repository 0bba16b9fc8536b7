// Package quarantine shows what a Ring has in quarantine, and ends a quarantine when its object changes.
//
// The coordinator decides what goes in, and members go by the Ring's status. So a quarantine holds even if its label
// cannot be written, as when the controller that keeps crashing also serves the object's webhook.
package quarantine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// pollInterval spaces the reads of what is in quarantine, which is never much.
	pollInterval = 2 * time.Second
	// suspectTimeout keeps an object whose webhook hangs from holding up the others.
	suspectTimeout = 3 * time.Second
)

type reconciler struct {
	client  client.Client
	rings   *ringcache.Cache
	objects *objects.Client
	index   *Index
	// announced has, by Ring, the entries of the last pass.
	announced syncmap.Map[string, []entry]
}

// Setup adds the controller, which runs on the leader.
func Setup(mgr ctrl.Manager, rings *ringcache.Cache, objectClient *objects.Client, index *Index) error {
	ofRing := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, ring string) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Name: ring}}}
	})
	return ctrl.NewControllerManagedBy(mgr).Named("quarantine").For(&v1alpha1.Ring{}).
		WatchesRawSource(source.Channel(index.changes, ofRing)).WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		Complete(&reconciler{client: mgr.GetClient(), rings: rings, objects: objectClient, index: index})
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	before := &v1alpha1.Ring{}
	if err := r.client.Get(ctx, req.NamespacedName, before); apierrors.IsNotFound(err) {
		r.index.forget(req.Name)
		r.announced.Delete(req.Name)
		metrics.Forget(req.Name)
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	ring := before.DeepCopy()
	again := ctrl.Result{RequeueAfter: pollInterval}
	compiled := r.rings.Get(ring.Name)
	if !compiled.Covers(ring.UID, 0) {
		return again, nil
	}
	for i, suspect := range ring.Status.Suspects {
		if suspect.IsHeld() || suspect.Labelled {
			ring.Status.Suspects[i] = r.follow(ctx, compiled.Rules, suspect)
		}
	}
	labelled, complete := r.labelled(ctx, compiled.Rules)
	entries := entriesOf(ring.Status.Suspects, labelled)
	// Before its first sweep, a new leader does not know what has been labelled by hand.
	if complete || len(entries) > 0 {
		setCondition(ring, entries)
	}
	if err := ringstatus.Save(ctx, r.client, before, ring); apierrors.IsConflict(err) {
		return again, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	metrics.Quarantined.WithLabelValues(ring.Name).Set(float64(len(entries)))
	r.announce(ctx, before, compiled.Rules, entries)
	isLabelled := func(s v1alpha1.Suspect) bool { return s.Labelled }
	if len(entries) == 0 && !slices.ContainsFunc(ring.Status.Suspects, isLabelled) {
		return ctrl.Result{}, nil
	}
	return again, nil
}

// labelled reads again those objects that the condition would name, since the index may be behind.
func (r *reconciler) labelled(ctx context.Context, rules *stamp.Rules) (names []v1alpha1.ObjectName, complete bool) {
	ctx, cancel := context.WithTimeout(ctx, suspectTimeout)
	defer cancel()
	indexed, complete := r.index.list(rules.Ring.Name)
	for _, name := range indexed {
		if id, found := idOf(rules, name); found && len(names) < namesInMessage {
			if obj, err := r.objects.Get(ctx, id); err == nil && (obj == nil || !rules.IsQuarantined(obj.Labels)) {
				continue
			}
		}
		names = append(names, name)
	}
	return names, complete
}

// follow returns a suspect's next state, and gives its object the label that goes with that. After a failure it returns
// as much of the next state as is true.
func (r *reconciler) follow(ctx context.Context, rules *stamp.Rules, suspect v1alpha1.Suspect) v1alpha1.Suspect {
	ctx, cancel := context.WithTimeout(ctx, suspectTimeout)
	defer cancel()
	obj, seen, err := r.read(ctx, rules, suspect)
	if err != nil {
		logFailure(ctx, suspect, err)
		return suspect
	}
	after, change := next(suspect, seen, time.Now())
	if change == keepLabel {
		return after
	}
	step := stamp.Step{Meta: obj.Metadata()}
	delete(step.Meta.Labels, rules.QuarantineLabel)
	if change == addLabel {
		step.Meta.Labels[rules.QuarantineLabel] = suspect.Reason
	}
	if _, err := r.objects.Stamp(ctx, obj, step); err != nil {
		logFailure(ctx, suspect, err)
		after.Labelled = suspect.Labelled
	}
	return after
}

func logFailure(ctx context.Context, suspect v1alpha1.Suspect, err error) {
	if !apierrors.IsConflict(err) && !errors.Is(err, context.Canceled) {
		ctrl.LoggerFrom(ctx).Error(nil, "Could not follow a quarantine; retrying", "suspect", suspect.String(),
			"reason", objects.Describe(err))
	}
}

// read returns no object for a partition, or if it has gone.
func (r *reconciler) read(
	ctx context.Context, rules *stamp.Rules, suspect v1alpha1.Suspect,
) (*stamp.Object, sighting, error) {
	if suspect.Object == nil {
		digest, err := r.digestOfPartition(ctx, rules, suspect)
		return nil, sighting{exists: true, digest: digest}, err
	}
	id, found := idOf(rules, *suspect.Object)
	if !found {
		return nil, sighting{}, nil
	}
	obj, err := r.objects.GetUntrimmed(ctx, id)
	if obj == nil || err != nil {
		return nil, sighting{}, err
	}
	hasLabel := rules.IsQuarantined(obj.Labels)
	return obj, sighting{exists: true, hasLabel: hasLabel, deleting: obj.Deleting(), digest: digestOf(obj)}, nil
}

func idOf(rules *stamp.Rules, name v1alpha1.ObjectName) (_ stamp.ID, found bool) {
	for _, res := range rules.Resources {
		if res.Group == name.Group && res.Kind == name.Kind {
			return res.ID(name.Namespace, name.Name), true
		}
	}
	return stamp.ID{}, false
}

// digestOfPartition changes when an object of the partition comes, goes or is edited.
func (r *reconciler) digestOfPartition(ctx context.Context, rules *stamp.Rules, s v1alpha1.Suspect) (string, error) {
	if s.Partition == nil {
		return digest(), nil
	}
	var versions []string
	for _, res := range rules.Resources {
		selector := fmt.Sprint(rules.PartitionLabel, "=", *s.Partition)
		err := r.objects.EachMetadata(ctx, res, "", selector, func(obj *stamp.Object) error {
			version := fmt.Sprint(obj.Generation, obj.Labels[rules.QuarantineLabel])
			if obj.Generation == 0 {
				version = obj.ResourceVersion
			}
			versions = append(versions, string(obj.UID)+version)
			return nil
		})
		if err != nil {
			return "", err
		}
	}
	slices.Sort(versions)
	return digest(versions...), nil
}

// announce sends an Event on the Ring, and one on the object, for each quarantine that has begun or ended. A new leader
// does not repeat those that the Ring already shows.
func (r *reconciler) announce(ctx context.Context, ring *v1alpha1.Ring, rules *stamp.Rules, entries []entry) {
	last := r.announced.Get(ring.Name)
	r.announced.Set(ring.Name, append([]entry{}, entries...))
	if last == nil && ringstatus.Reason(ring, v1alpha1.ConditionQuarantined) != "" {
		return
	}
	sender := events.ForRing(r.client, ring.Name, "quarantine", "leader")
	send := func(about entry, e events.Event) {
		e.Regarding = events.Reference(v1alpha1.GroupVersion.WithKind("Ring"), ring)
		sender.Send(ctx, e)
		if about.object == nil {
			return
		}
		if id, found := idOf(rules, *about.object); found {
			if obj, _ := r.objects.Get(ctx, id); obj != nil {
				e.Regarding = events.Reference(id.Resource.GroupVersionKind(), obj)
				sender.Send(ctx, e)
			}
		}
	}
	for _, e := range missingFrom(last, entries) {
		send(e, events.Event{Warning: true, Reason: v1alpha1.EventQuarantined, Note: e.String() + ", so nobody works on it"})
	}
	for _, e := range missingFrom(entries, last) {
		send(e, events.Event{Reason: v1alpha1.EventReleased, Note: e.name + " is no longer in quarantine"})
	}
}

// missingFrom returns the first few entries that others lack. Thousands may be labelled by hand at once.
func missingFrom(others, entries []entry) (missing []entry) {
	known := make(map[string]bool, len(others))
	for _, e := range others {
		known[e.name] = true
	}
	for _, e := range entries {
		if !known[e.name] && len(missing) < namesInMessage {
			missing = append(missing, e)
		}
	}
	return missing
}
