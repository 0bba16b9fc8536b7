//go:build linux

package launcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/launcher/proxy"
	"github.com/signet-k8s/signet/test/chaos/checker"
	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

var forgetful = proxy.Options{Fence: unfenced, Forgets: true}

// forget has the child take a loss on an open watch. It returns the watch with which the child goes on.
func (p proxied) forget(loss proxy.Loss, open watchFunc, events watch.Interface, want ...string) watch.Interface {
	p.t.Helper()
	forgotten := make(chan error, 1)
	loss.AwaitReconciles = func(context.Context, time.Duration) error { return nil }
	go func() {
		_, err := p.Forget(p.t.Context(), loss)
		forgotten <- err
	}()
	version := p.expect(events, append(want, "BOOKMARK ")...)
	for event := range events.ResultChan() {
		p.t.Errorf("the watch went on with %s", event.Type)
	}
	// Another watch proves nothing of this one. The lists give a loss that does not wait the time to end.
	configMaps := kubernetes.NewForConfigOrDie(p.config).CoreV1().ConfigMaps(p.Name)
	other, err := configMaps.Watch(p.t.Context(), metav1.ListOptions{LabelSelector: "none"})
	testbed.Must(p.t, err)
	defer other.Stop()
	for range 10 {
		_, err := configMaps.List(p.t.Context(), metav1.ListOptions{})
		testbed.Must(p.t, err)
	}
	if len(forgotten) > 0 {
		p.t.Error("the loss was over before the child had shown that it has read it")
	}
	events = p.watchFrom(open, version)
	testbed.Must(p.t, <-forgotten)
	return events
}

func (p proxied) hold(on bool) {
	p.Hold(on, p.ringScope)
}

func TestALossLeavesARunningWatch(t *testing.T) {
	inEachEncoding(t, forgetful, func(t *testing.T, p proxied, open watchFunc) {
		gone := &corev1.ConfigMap{ObjectMeta: p.Meta("gone", v1alpha1.PartitionLabel(p.Name), "1")}
		p.gain(1)
		events := p.watchFrom(open, "")
		p.expect(events, "ADDED 0", "ADDED 1", "BOOKMARK ")
		p.Create(gone)
		p.expect(events, "ADDED gone")

		// The child has yet to hear of these when the loss comes. The edit must not bring its object back, and the read
		// for the loss does not show the other object.
		p.hold(true)
		p.edit(1)
		testbed.Must(t, p.Client.Delete(t.Context(), gone))
		events = p.forget(proxy.Loss{Partitions: only(1)}, open, events, "DELETED 1")
		p.hold(false)
		p.edit(1)
		p.edit(0)
		p.expect(events, "DELETED gone", "MODIFIED 0")

		p.gain(1)
		p.edit(1)
		p.expect(events, "ADDED 1", "MODIFIED 1")
	})
}

func TestAConflictLetsHeldEventsThrough(t *testing.T) {
	p := openSession(t, forgetful)
	configMaps := kubernetes.NewForConfigOrDie(p.config).CoreV1().ConfigMaps(p.Name)
	events := p.watchFrom(configMaps.Watch, "")
	p.expect(events, "ADDED 0", "BOOKMARK ")
	stale := p.objects[0].DeepCopy()
	p.hold(true)
	p.edit(0)
	testbed.Eventually(t, func() error {
		_, err := configMaps.Update(t.Context(), stale, metav1.UpdateOptions{})
		testbed.Equal(t, "whether the write conflicts", apierrors.IsConflict(err), true)
		p.hold(true)
		select {
		case event := <-events.ResultChan():
			return testbed.Contains(string(event.Type), string(watch.Modified))
		default:
			return errors.New("the event is still held")
		}
	})
}

func TestALossAfterAGainKeepsAnObjectThatWasMadeAgain(t *testing.T) {
	p := openSession(t, forgetful)
	open := kubernetes.NewForConfigOrDie(p.config).CoreV1().ConfigMaps(p.Name).Watch
	events := p.watchFrom(open, "")
	p.expect(events, "ADDED 0", "BOOKMARK ")
	p.hold(true)
	testbed.Must(t, p.Client.Delete(t.Context(), p.objects[2]))
	p.objects[2] = &corev1.ConfigMap{ObjectMeta: p.Meta("2", v1alpha1.PartitionLabel(p.Name), "2")}
	p.Create(p.objects[2])
	p.gain(2)
	p.expect(events, "ADDED 2", "BOOKMARK ")
	events = p.forget(proxy.Loss{Partitions: only(0)}, open, events, "DELETED 0")
	p.hold(false)
	p.edit(2)
	p.expect(events, "MODIFIED 2")
}

func TestADrainingObjectIsForgottenAndMayComeBack(t *testing.T) {
	p := openSession(t, forgetful)
	open := kubernetes.NewForConfigOrDie(p.config).CoreV1().ConfigMaps(p.Name).Watch
	setDrain := func(value string) {
		p.Patch(p.objects[1], fmt.Sprintf(`{"metadata":{"labels":{%q:%s}}}`, v1alpha1.DrainLabel(p.Name), value))
	}
	p.gain(1)
	events := p.watchFrom(open, "")
	p.expect(events, "ADDED 0", "ADDED 1", "BOOKMARK ")
	p.hold(true)
	p.edit(1)
	setDrain(`"requested"`)
	events = p.forget(proxy.Loss{Draining: true}, open, events, "DELETED 1")
	p.hold(false)
	p.edit(0)
	p.expect(events, "MODIFIED 0")
	p.expect(p.watchFrom(open, ""), "ADDED 0", "BOOKMARK ")

	setDrain("null")
	p.expect(events, "MODIFIED 1")
}

func TestOwnersAreForgottenBeforeTheirDependents(t *testing.T) {
	p := openSession(t, forgetful)
	p.Create(&corev1.Secret{ObjectMeta: p.Meta("1", v1alpha1.PartitionLabel(p.Name), "1")})
	p.gain(1)
	factory := informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(p.config), 0,
		informers.WithNamespace(p.Name))
	stores := []cache.Store{
		factory.Core().V1().ConfigMaps().Informer().GetStore(), factory.Core().V1().Secrets().Informer().GetStore(),
	}
	factory.Start(t.Context().Done())
	factory.WaitForCacheSync(t.Context().Done())

	left := []string{"1 1", "1 0"}
	roots, err := p.Forget(t.Context(), proxy.Loss{
		Partitions: only(1),
		AwaitReconciles: func(ctx context.Context, _ time.Duration) error {
			want := left[0]
			left = left[1:]
			return testbed.Wait(ctx, func() error {
				return testbed.Contains(fmt.Sprint(len(stores[0].List()), len(stores[1].List())), want)
			})
		},
	})
	testbed.Must(t, err)
	testbed.Equal(t, "the owners that were forgotten", roots, 1)
	testbed.Equal(t, "the waits that were left out", len(left), 0)
}

// plainController is built on controller-runtime, and records its work.
const plainController = "./test/chaos/child"

// Its objects are reconciled again and again on timers, so the children are never idle.
func TestABusyChildForgetsWithoutARestart(t *testing.T) {
	controller, err := testbed.Build(t.Context(), plainController)
	testbed.Must(t, err)
	s := startRing(t)
	var objects []*corev1.ConfigMap
	for i := range 24 {
		obj := &corev1.ConfigMap{ObjectMeta: s.Meta(strconv.Itoa(i), "key", strconv.Itoa(i), history.LabelBusy, "true")}
		s.Create(obj)
		objects = append(objects, obj)
	}
	launch := func(name string) replica {
		metrics, err := testbed.FreeAddresses(1)
		testbed.Must(t, err)
		return s.run(name, launcherPath, "--ring", s.Name, "--name", name, "--kubeconfig", s.Kubeconfig,
			"--on-loss=forget", "--pace=10s", "--child-metrics", metrics[0], "--lease-duration=2m", "--",
			controller, "--container", name, "--history", s.dir, "--metrics", metrics[0])
	}
	judge := func() checker.Coverage {
		records, err := history.Read(s.dir)
		testbed.Must(t, err)
		verdict, coverage := checker.History(records)
		if len(verdict) > 0 {
			t.Fatal(verdict)
		}
		return coverage
	}
	awaitMore := func(count func(checker.Coverage) int, do func()) {
		t.Helper()
		before := count(judge())
		do()
		testbed.Eventually(t, func() error {
			if count(judge()) == before {
				return fmt.Errorf("the count is still %d", before)
			}
			return nil
		})
	}
	forgotten := func(c checker.Coverage) int { return c.Forgotten }

	var a, b replica
	awaitMore(func(c checker.Coverage) int { return c.ChildWorks }, func() { a = launch("a") })
	awaitMore(forgotten, func() { b = launch("b") })
	s.AwaitMembers(2)

	label := v1alpha1.PartitionLabel(s.Name)
	share, err := v1alpha1.ParsePartitionSet(a.row().Partitions)
	testbed.Must(t, err)
	isOfA := func(obj *corev1.ConfigMap) bool {
		partition, _ := v1alpha1.ParsePartition(obj.Labels[label])
		return share.Has(partition)
	}
	moved := objects[slices.IndexFunc(objects, isOfA)]
	other := objects[slices.IndexFunc(objects, func(obj *corev1.ConfigMap) bool { return !isOfA(obj) })]
	awaitMore(forgotten, func() {
		s.Patch(moved, fmt.Sprintf(`{"metadata":{"labels":{"key":%q}}}`, other.Labels["key"]))
		s.AwaitLabel(moved, label, other.Labels[label])
	})
	testbed.Equal(t, "the starts of the two children", a.starts()+b.starts(), 2)

	awaitMore(func(c checker.Coverage) int { return c.ChildHandovers }, func() {
		b.Signal(syscall.SIGTERM)
		b.Signal(syscall.SIGINT) // A child that is never idle would be waited for.
	})
	awaitMore(forgotten, func() { launch("c") })
	testbed.Equal(t, "the starts of the first child", a.starts(), 1)
}
