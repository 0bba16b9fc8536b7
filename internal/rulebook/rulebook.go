// Package rulebook keeps each Ring compiled, on every replica, for the webhook and the controllers.
package rulebook

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/discover"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// refreshInterval bounds how long a removed CRD or version goes unnoticed.
	refreshInterval = 30 * time.Second
	// retryInterval is how often a Ring looks for a resource that is not served yet.
	retryInterval = time.Second
)

// Entry is a compiled Ring. It never changes, and Rules keeps its identity while it means the same.
type Entry struct {
	// Rules of a Named ring include its table.
	Rules    *stamp.Rules
	Problems field.ErrorList

	leaving []schema.GroupResource
	epoch   int64
	// lastGood is the Ring's last entry without problems, while this one is InDoubt.
	lastGood *Entry
}

// Describes reports whether the entry is that of the Ring as given.
func (e *Entry) Describes(ring *v1alpha1.Ring) bool {
	return e != nil && e.Rules.Ring.UID == ring.UID && e.Rules.Ring.Generation == ring.Generation &&
		slices.Equal(e.leaving, stamp.LeavingResources(ring))
}

// HasTable reports whether the entry is up to date with a Named ring's table. Others need none.
func (e *Entry) HasTable(ring *v1alpha1.Ring) bool {
	return ring.Spec.Members.Type != v1alpha1.MembersNamed || (e.epoch > 0 && e.epoch == ring.Status.Epoch)
}

// Unresolved reports whether every problem may pass without an edit of the Ring.
func (e *Entry) Unresolved() bool {
	return len(e.Problems) > 0 && !slices.ContainsFunc(e.Problems, func(p *field.Error) bool { return !stamp.MayPass(p) })
}

// InDoubt reports whether the only problem is that discovery could not tell about some resources.
func (e *Entry) InDoubt() bool {
	return len(e.Problems) > 0 && !slices.ContainsFunc(e.Problems, func(p *field.Error) bool { return p.Type != field.ErrorTypeInternal })
}

// Covers reports whether the entry is of that Ring, at that generation or a later one. An empty UID
// stands for any.
func (e *Entry) Covers(uid types.UID, generation int64) bool {
	return e != nil && (uid == "" || e.Rules.Ring.UID == uid) && e.Rules.Ring.Generation >= generation
}

// Book holds the Entry of every Ring.
type Book struct {
	rings     client.Reader
	discovery discovery.ServerResourcesInterface
	namespace string
	loaded    atomic.Bool

	// Only Reconcile, which has one worker, uses the catalog, and what it has found missing from it.
	absentSince map[schema.GroupResource]time.Time
	doubted     map[string]bool // by Ring
	catalog     *discover.Catalog
	catalogTime time.Time
	// catalogOutdated is set when a request has shown that the catalog is wrong.
	catalogOutdated atomic.Bool

	mu      sync.RWMutex
	entries map[string]*Entry
	changed chan struct{} // closed and replaced at each change
	queues  []workqueue.TypedRateLimitingInterface[ctrl.Request]
}

// Setup adds a Book to the manager.
func Setup(mgr ctrl.Manager, discoveryClient discovery.ServerResourcesInterface, serverNamespace string, unserved Unserved) (*Book, error) {
	b := &Book{
		rings: mgr.GetCache(), discovery: discoveryClient, namespace: serverNamespace,
		entries: map[string]*Entry{}, changed: make(chan struct{}),
		absentSince: map[schema.GroupResource]time.Time{}, doubted: map[string]bool{},
	}
	return b, ctrl.NewControllerManagedBy(mgr).Named("rulebook").For(&v1alpha1.Ring{}).WatchesRawSource(b.recompileAfter(unserved)).
		WithOptions(controller.Options{NeedLeaderElection: new(false)}).Complete(b)
}

// Check fails until every Ring that was there at the start has been compiled.
func (b *Book) Check(ctx context.Context) error {
	if b.loaded.Load() {
		return nil
	}
	var rings v1alpha1.RingList
	if err := b.rings.List(ctx, &rings, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for _, ring := range rings.Items {
		if b.Get(ring.Name) == nil {
			return fmt.Errorf("still compiling Ring %s", ring.Name)
		}
	}
	b.loaded.Store(true)
	return nil
}

// Get returns a Ring's entry, or nil.
func (b *Book) Get(name string) *Entry {
	entry, _ := b.get(name)
	return entry
}

func (b *Book) get(name string) (*Entry, <-chan struct{}) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.entries[name], b.changed
}

// Await returns a Ring's entry once it has no problems and Covers that UID and generation.
// At the deadline it returns what there is, which may be nil. The leader can be ahead of this replica.
func (b *Book) Await(name string, uid types.UID, generation int64, deadline time.Time) *Entry {
	for {
		entry, changed := b.get(name)
		if entry.Covers(uid, generation) && !entry.Unresolved() {
			return entry
		}
		// An edit that cannot be compiled for now leaves the earlier spec registered, and so in force.
		if entry != nil && entry.lastGood.Covers(uid, generation) {
			return entry.lastGood
		}
		select {
		case <-changed:
		case <-time.After(time.Until(deadline)):
			return entry
		}
	}
}

// Source makes a controller reconcile each Ring whose entry has changed.
func (b *Book) Source() source.Source {
	return source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.queues = append(b.queues, queue)
		return nil
	})
}

// Reconcile compiles a Ring.
func (b *Book) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ring := &v1alpha1.Ring{}
	if err := b.rings.Get(ctx, req.NamespacedName, ring); apierrors.IsNotFound(err) {
		b.set(req.Name, nil)
		delete(b.doubted, req.Name)
		metrics.Forget(req.Name)
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}

	old := b.Get(ring.Name)
	entry, doubted := b.compile(ring, old)
	if ring.Spec.Members.Type == v1alpha1.MembersNamed && (entry != old || entry.epoch != ring.Status.Epoch) {
		entry = &Entry{Rules: entry.Rules.WithTable(ring.Status.Members), Problems: entry.Problems, leaving: entry.leaving, epoch: ring.Status.Epoch}
	}
	if entry != old {
		if old != nil && entry.InDoubt() {
			if entry.lastGood = old.lastGood; len(old.Problems) == 0 {
				entry.lastGood = old
			}
		}
		b.set(ring.Name, entry)
	}
	b.doubted[ring.Name] = doubted
	if entry.Unresolved() || doubted {
		return ctrl.Result{RequeueAfter: retryInterval}, nil
	}
	return ctrl.Result{RequeueAfter: wait.Jitter(refreshInterval, 0.2)}, nil
}

// compile returns old if that still stands. doubted is whether discovery left anything open.
func (b *Book) compile(ring *v1alpha1.Ring, old *Entry) (_ *Entry, doubted bool) {
	current := old.Describes(ring)
	maxAge := refreshInterval
	if !current {
		maxAge = 0 // Its CRD may have come in the same apply.
	} else if old.Unresolved() || b.doubted[ring.Name] {
		maxAge = retryInterval
	}
	r := b.newResolver(ring, old, maxAge)
	if current && len(old.Problems) == 0 && r.stillResolves(old.Rules) {
		return old, r.doubted
	}
	rules, problems := stamp.Compile(ring, b.namespace, r.resolve)
	if current && sameProblems(old.Problems, problems) && r.stillResolves(old.Rules) && len(old.Rules.Resources) == len(rules.Resources) {
		return old, r.doubted
	}
	return &Entry{Rules: rules, Problems: problems, leaving: stamp.LeavingResources(ring)}, r.doubted
}

func sameProblems(a, b field.ErrorList) bool {
	return slices.EqualFunc(a, b, func(x, y *field.Error) bool { return x.Error() == y.Error() })
}

func (b *Book) set(name string, entry *Entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if entry == nil {
		delete(b.entries, name)
	} else {
		b.entries[name] = entry
	}
	close(b.changed)
	b.changed = make(chan struct{})
	for _, queue := range b.queues {
		queue.Add(ctrl.Request{NamespacedName: client.ObjectKey{Name: name}})
	}
}
