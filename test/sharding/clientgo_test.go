package sharding

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// plainController is a controller of ConfigMaps on client-go, with string keys. It never retries an error.
type plainController struct {
	*shard.Member
	factory     informers.SharedInformerFactory
	lister      corelisters.ConfigMapLister
	queue       workqueue.TypedDelayingInterface[string]
	syncHandler func(context.Context, string) error
	// beforeSync, if set before the controller runs, is called in each sync. failReads fails each uncached read of a
	// ConfigMap.
	beforeSync func(ctx context.Context, name string) error
	failReads  atomic.Bool
	// spoils, if set before the controller runs, passes its requests through spoil.
	spoils bool
	log    *journal
	name   string
}

// newPlainController notes "<name> saw <object>", "missed", "was told of the deletion of" and "got an error".
func (s scope) newPlainController(
	name string, opts shard.Options, resync time.Duration, log *journal,
) *plainController {
	s.t.Helper()
	c := &plainController{name: name, log: log, queue: workqueue.NewTypedDelayingQueue[string]()}
	config := rest.CopyConfig(cluster.Config)
	s.t.Cleanup(c.queue.ShutDown)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return promhttp.RoundTripperFunc(func(request *http.Request) (*http.Response, error) {
			if c.failReads.Load() && request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/configmaps/") {
				return nil, errors.New("no reads")
			}
			if c.spoils {
				return spoil(request, next)
			}
			return next.RoundTrip(request)
		})
	})
	opts.Ring, opts.Name, opts.LeaseDuration = s.Name, name, 2*time.Minute
	var err error
	c.Member, err = shard.NewForConfig(config, opts)
	testbed.Must(s.t, err)
	c.factory = informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(c.GetConfig()), resync)
	testbed.Must(s.t, shard.UseInformers(c.Member, c.factory, &corev1.ConfigMap{}))

	configMaps := c.factory.Core().V1().ConfigMaps()
	c.lister = configMaps.Lister()
	enqueue := func(obj any) {
		if key, _ := toolscache.DeletionHandlingMetaNamespaceKeyFunc(obj); strings.HasPrefix(key, s.Name+"/") {
			c.queue.Add(key)
		}
	}
	_, err = configMaps.Informer().AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: enqueue, UpdateFunc: func(_, obj any) { enqueue(obj) },
		DeleteFunc: func(obj any) {
			log.add(name + " was told of the deletion of " + obj.(*corev1.ConfigMap).Name)
			enqueue(obj)
		},
	})
	testbed.Must(s.t, err)
	addSoon := func(key string, delay time.Duration) { c.queue.AddAfter(key, min(delay, 100*time.Millisecond)) }
	c.syncHandler = shard.GuardSync(c.Member, &corev1.ConfigMap{}, addSoon, c.sync)
	c.factory.Start(s.t.Context().Done())
	return c
}

func (c *plainController) sync(ctx context.Context, key string) error {
	namespace, name, _ := toolscache.SplitMetaNamespaceKey(key)
	if c.beforeSync != nil {
		if err := c.beforeSync(ctx, name); err != nil {
			return err
		}
	}
	if _, err := c.lister.ConfigMaps(namespace).Get(name); apierrors.IsNotFound(err) {
		c.log.add(c.name + " missed " + name)
	} else {
		c.log.add(c.name + " saw " + name)
	}
	return nil
}

func (c *plainController) work(ctx context.Context) error {
	context.AfterFunc(ctx, c.queue.ShutDown)
	for key, shutDown := c.queue.Get(); !shutDown; key, shutDown = c.queue.Get() {
		if err := c.syncHandler(ctx, key); err != nil {
			c.log.add(c.name + " got an error")
		}
		c.queue.Done(key)
	}
	return nil
}

// runPlain runs a member until the test ends or stop is called.
func (s scope) runPlain(c *plainController, controller func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(s.t.Context())
	done := make(chan error, 1)
	go func() { done <- c.Run(ctx, controller) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	s.t.Cleanup(func() { testbed.Must(s.t, stop()) })
	return stop
}

// awaitListed waits until a controller works on that many partitions, and its lister has one object of each.
func (s scope) awaitListed(c *plainController, n int) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		listed, err := c.lister.ConfigMaps(s.Name).List(labels.Everything())
		if len(listed) != n || c.Partitions().Len() != n {
			return fmt.Errorf("%s lists %d objects in partitions %q, want %d", c.name, len(listed), c.Partitions(), n)
		}
		return err
	})
}

func TestClientGoControllersHandOver(t *testing.T) {
	s, log := startRing(t), &journal{}
	objects := s.fill()
	a := s.newPlainController("a", shard.Options{Cache: s.ownNamespace()}, 0, log)
	s.runPlain(a, a.work)
	s.awaitListed(a, partitions)
	indexed, err := a.factory.Core().V1().ConfigMaps().Informer().GetIndexer().ByIndex(toolscache.NamespaceIndex, s.Name)
	testbed.Must(t, err)
	testbed.Equal(t, "the objects in the namespace index", len(indexed), partitions)
	for _, obj := range objects {
		log.await(t, "a saw "+obj.Name, 1)
	}

	// b's controller is slow to start its workers. A third member that joins and leaves meanwhile shows that b had the
	// time to join.
	b, startWorkers := s.newPlainController("b", shard.Options{GracePeriod: time.Hour}, 0, log), make(chan struct{})
	var slow atomic.Bool
	finish := make(chan struct{})
	b.beforeSync = func(ctx context.Context, _ string) error {
		if slow.Swap(false) {
			log.add("slow sync")
			<-finish
		}
		return ctx.Err()
	}
	stopB := s.runPlain(b, func(ctx context.Context) error {
		log.add("b's informers synced")
		select {
		case <-startWorkers:
		case <-ctx.Done():
		}
		return b.work(ctx)
	})
	endSlowSync := sync.OnceFunc(func() { close(finish) })
	t.Cleanup(endSlowSync)
	log.await(t, "b's informers synced", 1)
	third := s.newPlainController("c", shard.Options{}, 0, log)
	stopThird := s.runPlain(third, third.work)
	s.awaitListed(third, partitions/2)
	testbed.Equal(t, "the Lease of a member with no workers", b.LeaseName(), "")
	testbed.Must(t, stopThird())
	close(startWorkers)
	s.awaitListed(a, partitions/2)
	s.awaitListed(b, partitions/2)

	var ofA, ofB *corev1.ConfigMap
	for p, obj := range objects {
		if b.Partitions().Has(p) {
			ofB = obj
			log.await(t, "b saw "+obj.Name, 1)
		} else {
			ofA = obj
		}
	}
	testbed.Must(t, b.syncHandler(t.Context(), s.Name+"/"+ofA.Name))
	testbed.Equal(t, "b's syncs of an object of a's", log.count("b saw "+ofA.Name)+log.count("b missed "+ofA.Name), 0)

	// A sync that is running when the member is told to stop keeps its context, and its object.
	slow.Store(true)
	s.Patch(ofB, `{"data":{"edit":"1"}}`)
	log.await(t, "slow sync", 1)
	go func() { _ = stopB() }()
	s.awaitListed(a, partitions-1)
	endSlowSync()
	testbed.Must(t, stopB())
	testbed.Equal(t, "b's syncs of the edited object", log.count("b saw "+ofB.Name), 2)
	s.awaitListed(a, partitions)
	for _, obj := range objects {
		for _, name := range []string{"a", "b", "c"} {
			testbed.Equal(t, "moves taken for deletions",
				log.count(name+" was told of the deletion of "+obj.Name)+log.count(name+" missed "+obj.Name), 0)
		}
	}
}

func TestGuardSyncRetriesItsOwnErrorsAndResyncs(t *testing.T) {
	s, log := startRing(t), &journal{}
	c := s.newPlainController("a", shard.Options{Cache: s.ownNamespace()}, time.Second, log)
	failure := errors.New("the controller's own")
	c.beforeSync = func(_ context.Context, name string) error { return map[string]error{"failing": failure}[name] }
	s.runPlain(c, c.work)
	obj := &corev1.ConfigMap{ObjectMeta: s.Meta("unchanged")}
	s.Create(obj)
	log.await(t, "a saw unchanged", 3)

	// The guard reads a deleted object, to tell the deletion from a move.
	c.failReads.Store(true)
	testbed.Must(t, s.Client.Delete(t.Context(), obj))
	log.await(t, "a got an error", 1)
	c.failReads.Store(false)
	log.await(t, "a missed unchanged", 1)

	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("failing")})
	testbed.Eventually(t, func() error {
		if err := c.syncHandler(t.Context(), s.Name+"/failing"); !errors.Is(err, failure) {
			return fmt.Errorf("the sync returned %v, want the controller's error", err) //nolint:errorlint // It may be nil.
		}
		return nil
	})
	testbed.Must(t, testbed.Contains(fmt.Sprint(c.syncHandler(t.Context(), "a/b/c")), "namespace/name"))
}

func TestAClientGoControllerIsElectedUntilThereIsARing(t *testing.T) {
	t.Parallel()
	s, log := newScope(t), &journal{}
	objects, opts := s.fill(), shard.Options{WithoutRing: shard.Elect, ElectionNamespace: s.Name, Cache: s.ownNamespace()}
	a := s.newPlainController("a", opts, 0, log)
	s.runPlain(a, a.work)
	for _, obj := range objects {
		log.await(t, "a saw "+obj.Name, 1)
	}
	b := s.newPlainController("b", opts, 0, log)
	s.runPlain(b, b.work)
	testbed.Eventually(t, func() error { return b.ReadyzCheck(nil) })
	s.Patch(objects[0], `{"data":{"edit":"1"}}`)
	log.await(t, "a saw 0", 2)
	testbed.Equal(t, "the syncs of the replica that stands by", log.count("b saw 0")+log.count("b missed 0"), 0)

	s.StartRing(ringSpec)
	s.awaitListed(a, partitions/2)
	s.awaitListed(b, partitions/2)
	for p := range b.Partitions().All() {
		log.await(t, fmt.Sprint("b saw ", p), 1)
		testbed.Equal(t, "moves taken for deletions", log.count(fmt.Sprint("a was told of the deletion of ", p)), 0)
	}
}

func TestMistakesWithClientGoAreReported(t *testing.T) {
	s := startRing(t)
	c := s.newPlainController("a", shard.Options{}, 0, &journal{})
	want := func(err error, part string) {
		t.Helper()
		testbed.Must(t, testbed.Contains(fmt.Sprint(err), part))
	}
	c.factory.Core().V1().Secrets().Lister()
	want(shard.UseInformers(c.Member, c.factory, &corev1.Secret{}), "already has an informer for *v1.Secret")
	want(shard.UseInformers(c.Member, c.factory, &v1alpha1.Ring{}), "no kind is registered")
	want(c.Run(t.Context(), func(context.Context) error { return nil }), "must block until its context ends")

	two := cache.Options{DefaultNamespaces: map[string]cache.Config{s.Name: {}, "default": {}}}
	member, err := shard.NewForConfig(cluster.Config, shard.Options{Ring: s.Name, Cache: two}, v1alpha1.AddToScheme)
	testbed.Must(t, err)
	want(shard.UseInformers(member, c.factory, &corev1.Service{}), "one namespace or all")
	testbed.Must(t, shard.UseInformers(member, c.factory, &v1alpha1.Ring{}))
}

func TestTheClientGoExample(t *testing.T) {
	t.Parallel()
	s := newScope(t)
	_, err := s.Kubectl(t.Context(), "", "apply", "-f", testbed.Path("examples/client-go/rbac.yaml"), "-f",
		testbed.Path("examples/client-go/ring.yaml"))
	testbed.Must(t, err)
	s.Patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Name}},
		`{"metadata":{"labels":{"example.com/accounts":"true"}}}`)
	binary, err := testbed.Build(t.Context(), "./examples/client-go")
	testbed.Must(t, err)
	credentials, err := s.ServiceAccount(t.Context(), "accounts-system", "accounts")
	testbed.Must(t, err)
	kubeconfig, err := s.WriteKubeconfig(credentials)
	testbed.Must(t, err)
	var replicas [2]*testbed.Process
	for i := range replicas {
		replicas[i], err = s.Run(binary, "--kubeconfig", kubeconfig)
		testbed.Must(t, err)
		t.Cleanup(replicas[i].Kill)
	}
	ring := &v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: "accounts"}}
	s.Await(ring, func() error { return testbed.SharedEvenly(ring, 2) })
	const accounts = 20
	for i := range accounts {
		s.Create(&corev1.ServiceAccount{ObjectMeta: s.Meta(fmt.Sprint(i))})
	}
	awaitConfigMaps := func() {
		t.Helper()
		for i := range accounts {
			configMap := &corev1.ConfigMap{ObjectMeta: s.Meta(fmt.Sprint(i))}
			s.Await(configMap, func() error {
				return testbed.Contains(configMap.Data["user"], fmt.Sprintf("system:serviceaccount:%s:%d", s.Name, i))
			})
		}
	}
	awaitConfigMaps()
	testbed.Must(t, replicas[0].Stop())
	testbed.Must(t, testbed.Contains(replicas[0].Log(), "Left the Ring"))
	testbed.Must(t, s.Client.DeleteAllOf(t.Context(), &corev1.ConfigMap{}, client.InNamespace(s.Name)))
	awaitConfigMaps()
}
