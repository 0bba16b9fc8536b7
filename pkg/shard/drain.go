package shard

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/notfound"
	"github.com/signet-k8s/signet/internal/tenure"
)

// drainer answers the drains of the member's objects. It has watches of its own, because the
// controllers need not watch every kind of the Ring, or every object of a kind.
type drainer struct {
	member    *Member
	client    metadata.Interface
	resources map[schema.GroupResource]*drainResource
	watching  sync.WaitGroup
	wake      chan struct{}
	// answered holds the versions that were answered, until the watch has caught up.
	answered map[types.UID]string

	unmapped failures
	// records has the failures of the present resources, for other goroutines to read.
	records atomic.Pointer[[]*failures]
}

// drainResource is the drainer's state for one of the Ring's resources.
type drainResource struct {
	mapping *meta.RESTMapping
	watches []*drainWatch
	stop    context.CancelFunc

	unanswered failures
	// refusedIn is the namespace of the last answer that failed. retried is whether that was in the last pass.
	refusedIn string
	retried   bool
}

func newDrainer(m *Member) (*drainer, error) {
	fenced, err := metadata.NewForConfigAndClient(m.Manager.GetConfig(), m.httpClient)
	return &drainer{member: m, client: fenced, resources: map[schema.GroupResource]*drainResource{}, wake: make(chan struct{}, 1)}, err
}

func (d *drainer) run(ctx context.Context) {
	defer d.watching.Wait()
	retry := time.NewTicker(recheckInterval)
	defer retry.Stop()
	for watched := (*v1alpha1.Ring)(nil); ; {
		now := d.member.gate.snapshot()
		if now.ring != nil && now.ring != watched {
			d.watch(ctx, now.ring)
			watched = now.ring
		}
		d.answerAll(ctx)
		select {
		case <-now.changed:
		case <-d.wake:
		case <-retry.C:
			d.recheck(ctx)
			d.member.gate.liftOldBars()
			watched = nil // A CRD may have arrived, or changed its versions.
		case <-ctx.Done():
			return
		}
	}
}

func (d *drainer) failures() []tenure.Failure {
	all := d.unmapped.current()
	if records := d.records.Load(); records != nil {
		for _, record := range *records {
			all = append(all, record.current()...)
		}
	}
	return all
}

// watch follows the requests on exactly the Ring's resources, as far as they are served.
func (d *drainer) watch(ctx context.Context, ring *v1alpha1.Ring) {
	for name, res := range d.resources {
		if !slices.ContainsFunc(ring.Spec.Resources, func(r v1alpha1.Resource) bool { return r.GroupResource() == name }) {
			res.stop()
			delete(d.resources, name)
		}
	}
	var records []*failures
	unmapped := false
	for _, spec := range ring.Spec.Resources {
		name := spec.GroupResource()
		// A Ring that is not ready already reports a resource that is not served.
		if err := d.ensureWatches(ctx, name); err != nil && meta.IsStatusConditionTrue(ring.Status.Conditions, v1alpha1.ConditionReady) {
			d.member.log.Error(err, "Cannot look up a resource of the Ring; retrying", "resource", name.String())
			d.unmapped.record("look up "+name.String(), time.Now(), err)
			unmapped = true
		}
		if res := d.resources[name]; res != nil {
			records = append(records, &res.unanswered)
			for _, w := range res.watches {
				records = append(records, &w.failed)
			}
		}
	}
	if d.records.Store(&records); !unmapped {
		d.unmapped.clear()
	}
}

func (d *drainer) ensureWatches(ctx context.Context, name schema.GroupResource) (err error) {
	var mapping *meta.RESTMapping
	switch old := d.resources[name]; {
	case old == nil:
		mapping, err = mappingOf(d.member.GetRESTMapper(), name)
	case slices.ContainsFunc(old.watches, func(w *drainWatch) bool { return w.unserved.Load() }):
		if mapping, err = d.member.rediscover(name); err == nil {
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
	for _, namespace := range d.member.cachedNamespaces(mapping) {
		w := &drainWatch{
			client: d.client.Resource(mapping.Resource).Namespace(namespace), resource: name, log: d.member.log,
			selector: d.member.feeds.labels.drain + "=" + v1alpha1.DrainRequested,
			store:    toolscache.NewStore(toolscache.MetaNamespaceKeyFunc), wake: d.wake,
		}
		res.watches = append(res.watches, w)
		d.watching.Go(func() { w.run(ctx) })
	}
	d.resources[name] = res
	return nil
}

func (d *drainer) answerAll(ctx context.Context) {
	answered := map[types.UID]string{}
	for _, res := range d.resources {
		res.retried = false
		for _, w := range res.watches {
			for _, item := range w.store.List() {
				obj := item.(*metav1.PartialObjectMetadata)
				if d.answered[obj.UID] == obj.ResourceVersion || d.answer(ctx, res, obj) {
					answered[obj.UID] = obj.ResourceVersion
				}
			}
		}
	}
	d.answered = answered
}

// answer releases an object if it is this member's and nothing is working on it. It reports whether
// that version needs no further look.
func (d *drainer) answer(ctx context.Context, res *drainResource, obj *metav1.PartialObjectMetadata) bool {
	key := objectKey{res.mapping.GroupVersionKind.GroupKind(), client.ObjectKeyFromObject(obj)}
	ctx, end, ok := d.member.gate.beginRelease(ctx, key, d.member.feeds.labels.entryOf(obj).partition, obj.ResourceVersion)
	if !ok {
		return false
	}
	defer end()
	err := d.release(ctx, res, key.NamespacedName, obj.ResourceVersion, metav1.PatchOptions{})
	if err == nil {
		return true
	}
	d.member.log.Error(err, "Could not answer a drain; retrying", "kind", key.kind.String(), "object", key.String())
	if ctx.Err() == nil && !errors.Is(err, ErrFenced) && !res.retried {
		res.refusedIn, res.retried = key.Namespace, true
		d.tryPatch(ctx, res)
	}
	return false
}

// recheck finds out whether answers would still fail, once the member no longer sends them.
func (d *drainer) recheck(ctx context.Context) {
	for _, res := range d.resources {
		if !res.retried && len(res.unanswered.current()) > 0 {
			d.tryPatch(ctx, res)
		}
	}
}

// tryPatch records whether the member can patch the resource at all, with a dry run on an object that
// does not exist. That meets authorization but not admission, which would refuse an object to any member:
// reported as this one's problem, it would pass from one to the next until the last had every partition.
func (d *drainer) tryPatch(ctx context.Context, res *drainResource) {
	nothing := types.NamespacedName{Namespace: res.refusedIn, Name: string(uuid.NewUUID())}
	if err := d.release(ctx, res, nothing, "", metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}); !errors.Is(err, ErrFenced) {
		res.unanswered.record("patch "+res.mapping.Resource.GroupResource().String()+" to answer drains", time.Now(), err)
	}
}

// release sets the drain label to released. An object that has changed or gone is no error.
func (d *drainer) release(ctx context.Context, res *drainResource, name types.NamespacedName, version string, opts metav1.PatchOptions) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: version, Labels: map[string]string{d.member.feeds.labels.drain: v1alpha1.DrainReleased},
	}})
	if err == nil {
		_, err = d.client.Resource(res.mapping.Resource).Namespace(name.Namespace).Patch(ctx, name.Name, types.MergePatchType, patch, opts)
	}
	if apierrors.IsConflict(err) {
		return nil
	}
	return notfound.Ignore(err, name.Name)
}
