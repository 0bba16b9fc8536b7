//go:build bench

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

const (
	// Each side gets proxyRounds turns. A turn is one list, or eventsInTurn events.
	proxyRounds, eventsInTurn = 5, 100
	// lendKubeconfig is a child that leaves its way to the proxy in a file, for the benchmark to use.
	lendKubeconfig = `trap 'exit 0' TERM; cat "$KUBECONFIG" >"$0.new" && mv "$0.new" "$0"; sleep 600 & wait`
)

type configMaps = corev1client.ConfigMapInterface

// proxyTimes compares one client's reads through a launcher that has every partition with the same reads without it.
func (l *launched) proxyTimes() {
	lent := filepath.Join(l.Dir, "proxy-kubeconfig")
	l.runLauncher("--", "sh", "-c", lendKubeconfig, lent)
	l.until(func() error {
		_, err := os.Stat(lent)
		return errors.Join(err, testbed.SharedEvenly(l.ring(), 1))
	})
	for _, e := range encodings {
		var sides [2]configMaps
		for i, kubeconfig := range []string{lent, l.Kubeconfig} {
			config := must(clientcmd.BuildConfigFromFlags("", kubeconfig))
			config.ContentType, config.QPS = e.contentType, -1
			sides[i] = must(corev1client.NewForConfig(config)).ConfigMaps(metav1.NamespaceAll)
		}
		l.compare(fmt.Sprintf("A list of %d objects through the proxy, %s", len(l.partitionOf), e.name), sides, l.timeList)
		l.compare("The same as a streaming list", sides, l.timeStreamingList)
		l.compare("A write until its watch event, "+e.name, sides, l.timeEvents)
	}
	l.leaveAll()
}

// compare gives the sides turns, and lets each go first as often as it can.
func (l *launched) compare(name string, sides [2]configMaps, turn func(configMaps) []time.Duration) {
	var took [2][]time.Duration
	for i := range 2 * proxyRounds {
		side := (i + i/2) % 2
		took[side] = append(took[side], turn(sides[side])...)
	}
	ours, direct := median(took[0]), median(took[1])
	ratio := ours.Seconds() / direct.Seconds()
	l.add(row{name, milliseconds(ours), milliseconds(direct) + ", directly", times(ratio), "at most 1.3", ratio <= 1.3})
}

// timeAll fails the run unless a read returns the number of roots.
func (l *launched) timeAll(read func() int) []time.Duration {
	var count int
	took := testbed.Timed(func() { count = read() })
	check(unless(count == len(l.partitionOf), "a list has %d roots of %d", count, len(l.partitionOf)))
	return []time.Duration{took}
}

// ofBench leaves out the API server's own ConfigMaps, which only one side would get.
const ofBench = "app.kubernetes.io/name=bench"

func (l *launched) timeList(c configMaps) []time.Duration {
	return l.timeAll(func() int { return len(must(c.List(l.ctx, metav1.ListOptions{LabelSelector: ofBench})).Items) })
}

// timeStreamingList reads as an informer does by default.
func (l *launched) timeStreamingList(c configMaps) []time.Duration {
	return l.timeAll(func() (count int) {
		next, stop := l.watch(c, metav1.ListOptions{
			SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
			AllowWatchBookmarks: true,
		})
		defer stop()
		for next().Annotations[metav1.InitialEventsAnnotationKey] == "" {
			count++
		}
		return count
	})
}

// timeEvents writes directly for both sides, and does not wait for the write's answer before it reads the watch.
func (l *launched) timeEvents(c configMaps) (took []time.Duration) {
	const key = "example.com/written"
	write := func(obj *corev1.ConfigMap, value string) error {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value)
		return l.Client.Patch(l.ctx, obj, client.RawPatch(types.MergePatchType, patch))
	}
	first := &corev1.ConfigMap{ObjectMeta: objectMeta(0)}
	check(write(first, "nothing"))
	next, stop := l.watch(c, metav1.ListOptions{ResourceVersion: first.ResourceVersion})
	defer stop()
	for i := range eventsInTurn {
		value, written, start := fmt.Sprint(i), make(chan error, 1), time.Now()
		go func() { written <- write(&corev1.ConfigMap{ObjectMeta: objectMeta(0)}, value) }()
		for seen := ""; seen != value; {
			seen = next().Annotations[key]
		}
		took = append(took, time.Since(start))
		check(<-written)
	}
	return took
}

// watch returns a function that gives the object of each event, and fails the run once the watch has ended.
func (l *launched) watch(c configMaps, opts metav1.ListOptions) (next func() *corev1.ConfigMap, stop func()) {
	opts.LabelSelector, opts.TimeoutSeconds = ofBench, new(int64(60))
	w := must(c.Watch(l.ctx, opts))
	return func() *corev1.ConfigMap {
		event := <-w.ResultChan()
		obj, ok := event.Object.(*corev1.ConfigMap)
		if !ok {
			check(fmt.Errorf("a watch has ended, with %v", event.Object))
		}
		return obj
	}, w.Stop
}
