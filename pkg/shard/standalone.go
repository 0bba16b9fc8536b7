package shard

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// NewForConfig makes a Member for a program that has no manager, such as a controller on client-go's
// informers. addToScheme registers the program's own kinds; the built-in ones are always known.
//
// Make clientsets from [Member.GetConfig], call [UseInformers] and [GuardSync], and then [Member.Run].
// The member serves no probes and no metrics. It logs through klog, and so does controller-runtime
// unless that already has a logger.
func NewForConfig(config *rest.Config, opts Options, addToScheme ...func(*runtime.Scheme) error) (*Member, error) {
	scheme := runtime.NewScheme()
	builder := append(runtime.NewSchemeBuilder(clientgoscheme.AddToScheme), addToScheme...)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, fmt.Errorf("making the member's scheme: %w", err)
	}
	// Without a logger, controller-runtime drops its informers' errors and prints a stack trace.
	log.SetLogger(klog.Background())
	mgr, err := manager.New(config, manager.Options{
		Scheme: scheme, Logger: klog.Background(), Metrics: metricsserver.Options{BindAddress: "0"},
	})
	if err != nil {
		return nil, err
	}
	parent := &unstartedManager{Manager: mgr, informers: map[reflect.Type][]toolscache.SharedIndexInformer{}}
	newInformer := opts.Cache.NewInformer
	if newInformer == nil {
		newInformer = toolscache.NewSharedIndexInformer
	}
	opts.Cache.NewInformer = func(
		source toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers,
	) toolscache.SharedIndexInformer {
		informer := newInformer(source, example, resync, indexers)
		parent.record(example, informer)
		return informer
	}
	return New(parent, opts)
}

// unstartedManager is the parent of a Member from NewForConfig. It records the member's informers, because
// a cache that is limited to namespaces does not reveal their stores, and a lister needs one.
type unstartedManager struct {
	manager.Manager

	mu        sync.Mutex
	informers map[reflect.Type][]toolscache.SharedIndexInformer // one for each namespace
}

func (u *unstartedManager) record(example runtime.Object, informer toolscache.SharedIndexInformer) {
	u.mu.Lock()
	defer u.mu.Unlock()
	goType := reflect.TypeOf(example)
	u.informers[goType] = append(u.informers[goType], informer)
}

func (u *unstartedManager) informersOf(example runtime.Object) []toolscache.SharedIndexInformer {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.informers[reflect.TypeOf(example)]
}

// Run is [Member.Start] for a member from [NewForConfig]. It calls controller once the member's informers
// have synced. controller must start its workers, and block until its context ends. That context outlasts
// ctx until the running syncs have returned. If controller returns any earlier, the member leaves the Ring
// and Run fails.
func (m *Member) Run(ctx context.Context, controller func(context.Context) error) error {
	err := m.Add(manager.RunnableFunc(func(running context.Context) error {
		// The controller keeps its caller's logger, and does not get the member's.
		if err := controller(klog.NewContext(running, klog.FromContext(ctx))); err != nil || running.Err() != nil {
			return err
		}
		return errors.New("the function given to Member.Run returned early: it must block until its context ends")
	}))
	if err != nil {
		return err
	}
	return m.Start(ctx)
}
