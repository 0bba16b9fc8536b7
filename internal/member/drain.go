package member

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/util/workqueue"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/notfound"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// answersAtOnce matches the server's workers. With fewer, drains would pile up, and nobody works on those objects.
const answersAtOnce = 8

// drainer answers the drains of the member's objects. It has watches of its own, because the
// controllers need not watch every kind of the Ring, or every object of a kind.
type drainer struct {
	member    *Member
	resources map[schema.GroupResource]*drainResource
	watching  sync.WaitGroup
	wake      chan struct{}
	// answered holds the resourceVersions that were answered, until the watch has caught up.
	answered map[types.UID]string
	lookups  request.Recorder
}

// drainResource is the drainer's state for one of the Ring's resources.
type drainResource struct {
	mapping *meta.RESTMapping
	watches []*drainWatch
	stop    context.CancelFunc

	patches request.Recorder
	// failedNamespace is where an answer last failed. probed is whether the latest answerAll called probePatch.
	failedNamespace string
	probed          bool
}

// runDrainer answers drains until ctx ends.
func (m *Member) runDrainer(ctx context.Context) {
	d := &drainer{member: m, resources: map[schema.GroupResource]*drainResource{}, wake: make(chan struct{}, 1)}
	defer d.watching.Wait()
	m.AddFailureSource(ctx, &d.lookups)
	retry := time.NewTicker(recheckInterval)
	defer retry.Stop()
	for watched := (*v1alpha1.Ring)(nil); ; {
		state := m.Tracker.Snapshot()
		if state.Ring != nil && state.Ring != watched {
			d.syncWatches(ctx, state.Ring)
			watched = state.Ring
		}
		d.answerAll(ctx)
		select {
		case <-state.Changed:
		case <-d.wake:
		case <-retry.C:
			d.recheck(ctx)
			m.Tracker.PruneBarriers()
			watched = nil // A CRD may have arrived, or changed its versions.
		case <-ctx.Done():
			return
		}
	}
}

// syncWatches keeps watches on exactly those of the Ring's resources that are served.
func (d *drainer) syncWatches(ctx context.Context, ring *v1alpha1.Ring) {
	for name, res := range d.resources {
		if !slices.ContainsFunc(ring.Spec.Resources, func(r v1alpha1.Resource) bool { return r.GroupResource() == name }) {
			res.stop()
			delete(d.resources, name)
		}
	}
	failed := false
	for _, spec := range ring.Spec.Resources {
		name := spec.GroupResource()
		// A Ring that is not ready already reports a resource that is not served.
		if err := d.ensureWatches(ctx, name); err != nil &&
			meta.IsStatusConditionTrue(ring.Status.Conditions, v1alpha1.ConditionReady) {
			d.member.opts.Log.Error(err, "Cannot look up a resource of the Ring; retrying", "resource", name.String())
			d.lookups.Record("look up "+name.String(), time.Now(), err)
			failed = true
		}
	}
	if !failed {
		d.lookups.Clear()
	}
}

func (d *drainer) ensureWatches(ctx context.Context, name schema.GroupResource) (err error) {
	var mapping *meta.RESTMapping
	switch old := d.resources[name]; {
	case old == nil:
		mapping, err = mappingOf(d.member.opts.Mapper, name)
	case slices.ContainsFunc(old.watches, func(w *drainWatch) bool { return w.unserved.Load() }):
		mapping, err = d.member.rediscover(name)
		if err == nil {
			old.stop()
		}
	default:
		return nil
	}
	if err != nil {
		return err
	}
	res := &drainResource{mapping: mapping}
	ctx, res.stop = context.WithCancel(ctx)
	d.member.AddFailureSource(ctx, &res.patches)
	for _, namespace := range d.member.drainNamespaces(ctx, mapping) {
		w := &drainWatch{
			client: d.member.objects.Resource(mapping.Resource).Namespace(namespace),
			ring:   d.member.opts.Ring, wake: d.wake, requests: drainRequests{limit: d.member.opts.MaxDrains},
		}
		w.watcher = request.NewWatcher(w.feed(name, d.member.opts.Log))
		res.watches = append(res.watches, w)
		d.member.AddFailureSource(ctx, w.watcher)
		d.watching.Go(func() { w.watcher.Run(ctx) })
	}
	d.resources[name] = res
	return nil
}

// answerAll answers every requested drain that can be answered now.
func (d *drainer) answerAll(ctx context.Context) {
	answered, granted := map[types.UID]string{}, d.member.Tracker.Snapshot().Granted
	for _, res := range d.resources {
		var due []*drainRequest
		for _, w := range res.watches {
			for _, drain := range w.requestsIn(granted) {
				if d.answered[drain.uid] == drain.version {
					answered[drain.uid] = drain.version
				} else {
					due = append(due, drain)
				}
			}
		}
		outcomes := make([]error, len(due))
		workqueue.ParallelizeUntil(ctx, answersAtOnce, len(due), func(i int) { outcomes[i] = d.answer(ctx, res, due[i]) })
		res.probed = false
		for i, err := range outcomes {
			switch {
			case ctx.Err() != nil:
				return
			case err == nil:
				answered[due[i].uid] = due[i].version
			case !errors.Is(err, errNotYet) && !res.probed:
				res.failedNamespace, res.probed = due[i].name.Namespace, true
				d.probePatch(ctx, res)
			}
		}
	}
	d.answered = answered
}

// errNotYet says that an answer has to wait, which is no sign that answers would fail.
var errNotYet = errors.New("the drain cannot be answered yet")

// answer releases an object if it is this member's and nothing is working on it. It returns nil once that
// resourceVersion has been dealt with.
func (d *drainer) answer(ctx context.Context, res *drainResource, drain *drainRequest) error {
	begin := d.member.Tracker.BeginDrain
	if mayRelease := d.member.opts.MayRelease; mayRelease != nil {
		if !mayRelease(drain.partition, drain.seen) {
			return errNotYet
		}
		begin = d.member.Tracker.Begin // No work begins under the object's key, so it needs no barrier.
	}
	key := inflight.Key{Kind: res.mapping.GroupVersionKind.GroupKind(), NamespacedName: drain.name}
	ctx, end, ok := begin(ctx, key, drain.partition, drain.version)
	if !ok {
		return errNotYet
	}
	defer end()
	err := d.release(ctx, res, key.NamespacedName, drain.version, metav1.PatchOptions{})
	if err == nil {
		return nil
	}
	d.member.opts.Log.Error(err, "Could not answer a drain; retrying", "kind", key.Kind.String(), "object", key.String())
	if ctx.Err() != nil || errors.Is(err, inflight.ErrFenced) {
		return errNotYet
	}
	return err
}

// recheck finds out whether answers would still fail, once the member no longer sends them.
func (d *drainer) recheck(ctx context.Context) {
	for _, res := range d.resources {
		if !res.probed && len(res.patches.Failures()) > 0 {
			d.probePatch(ctx, res)
		}
	}
}

// probePatch records whether the member can patch the resource at all, by a dry run on an object that
// does not exist. The dry run passes through authorization but not admission. Admission would refuse
// an object to every member, so reporting that would move the partitions on until one member had them all.
func (d *drainer) probePatch(ctx context.Context, res *drainResource) {
	absent := types.NamespacedName{Namespace: res.failedNamespace, Name: string(uuid.NewUUID())}
	if err := d.release(ctx, res, absent, "", metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}); !errors.Is(err,
		inflight.ErrFenced) {
		res.patches.Record("patch "+res.mapping.Resource.GroupResource().String()+" to answer drains", time.Now(), err)
	}
}

// release sets the drain label to released. An object that has changed or gone is no error.
func (d *drainer) release(
	ctx context.Context, res *drainResource, name types.NamespacedName, version string, opts metav1.PatchOptions,
) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: version, Labels: map[string]string{v1alpha1.DrainLabel(d.member.opts.Ring): v1alpha1.DrainReleased},
	}})
	if err != nil {
		return err
	}
	target, err := d.member.versions.Of(ctx, res.mapping.Resource)
	if err != nil {
		return err
	}
	_, err = d.member.objects.Resource(target.GroupVersionResource).Namespace(name.Namespace).
		Patch(ctx, name.Name, types.MergePatchType, patch, opts)
	if apierrors.IsConflict(err) {
		return nil
	}
	return notfound.Ignore(err, name.Name)
}
