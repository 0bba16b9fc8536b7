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
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// pollInterval spaces the reads of what is in quarantine, which is never much.
	pollInterval = 2 * time.Second
	// A list of one partition costs the API server a pass over the whole resource. The next waits for listPause times as
	// long as it took.
	listPause, listTimeout = 50, time.Minute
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
	// nextLists says, by Ring, when its partitions in quarantine may be listed again.
	nextLists syncmap.Map[string, time.Time]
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
		r.nextLists.Delete(req.Name)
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
	began := time.Now()
	listsPartitions := r.partitionsAreDue(ring, began)
	for i, suspect := range ring.Status.Suspects {
		if suspect.IsHeld() && (suspect.Object != nil || listsPartitions) {
			ring.Status.Suspects[i] = r.follow(ctx, compiled.Rules, suspect)
		}
	}
	if listsPartitions {
		r.nextLists.Set(ring.Name, time.Now().Add(listPause*time.Since(began)))
	}
	labelled, complete := r.labelled(ctx, compiled.Rules, before.Status.Suspects, ring.Status.Suspects)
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
	if len(entries) == 0 && len(before.Status.Suspects) == 0 {
		return ctrl.Result{}, nil
	}
	return again, nil
}

// partitionsAreDue lets no pause delay the first list of a partition, or an edit that follows the news would be missed.
func (r *reconciler) partitionsAreDue(ring *v1alpha1.Ring, now time.Time) bool {
	return slices.ContainsFunc(ring.Status.Suspects, func(s v1alpha1.Suspect) bool {
		isNews := !slices.Contains(r.announced.Get(ring.Name), entry{name: s.String(), reason: s.Reason})
		return s.IsHeld() && s.Object == nil && (isNews || now.After(r.nextLists.Get(ring.Name)))
	})
}

// labelled returns the objects that have the label, and takes it off where a quarantine has ended. That must have been
// saved first, or the missing label would be taken for a release by hand.
func (r *reconciler) labelled(
	ctx context.Context, rules *stamp.Rules, saved, unsaved []v1alpha1.Suspect,
) (names []v1alpha1.ObjectName, complete bool) {
	ctx, cancel := context.WithTimeout(ctx, suspectTimeout)
	defer cancel()
	labels, complete := r.index.list(rules.Ring.Name)
	for _, l := range labels {
		id, found := idOf(rules, l.object)
		isDue := isLeftOver(l.value, l.object, saved)
		// A sweep's page may be older than an event, so those that the condition would name are read again.
		if found && (isDue || len(names) < namesInMessage) {
			obj, err := r.objects.Get(ctx, id)
			switch {
			case err == nil && (obj == nil || !rules.IsQuarantined(obj.Labels)):
				continue
			case err == nil && isLeftOver(obj.Labels[rules.QuarantineLabel], l.object, saved):
				err = r.setLabel(ctx, rules, obj, "")
			}
			if err != nil {
				logFailure(ctx, l.object, err)
			}
			if err != nil && isDue {
				names = append(names, l.object)
			}
		}
		if !isLeftOver(l.value, l.object, unsaved) {
			names = append(names, l.object)
		}
	}
	return names, complete
}

// setLabel takes the empty value for no label.
func (r *reconciler) setLabel(ctx context.Context, rules *stamp.Rules, obj *stamp.Object, value string) error {
	_, err := r.objects.Stamp(ctx, obj, stamp.WithLabel(obj, rules.QuarantineLabel, value))
	return err
}

// follow returns the next state of a suspect that is held, and labels its object.
func (r *reconciler) follow(ctx context.Context, rules *stamp.Rules, suspect v1alpha1.Suspect) v1alpha1.Suspect {
	timeout := suspectTimeout
	if suspect.Object == nil {
		timeout = listTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	obj, seen, err := r.read(ctx, rules, suspect)
	if err != nil {
		logFailure(ctx, suspect, err)
		return suspect
	}
	suspect, addLabel := next(suspect, seen, time.Now())
	if addLabel {
		err = r.setLabel(ctx, rules, obj, suspect.Reason)
		suspect.Labelled = err == nil
	}
	if err != nil {
		logFailure(ctx, suspect, err)
	}
	return suspect
}

func logFailure(ctx context.Context, suspect fmt.Stringer, err error) {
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
