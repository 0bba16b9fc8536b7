package request

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// synctest fails the test if a goroutine is left.
func TestAWatchStoppedInMidEventLeavesNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upstream := watch.NewFakeWithOptions(watch.FakeOptions{ChannelSize: 2})
		upstream.Error(&metav1.Status{Message: "the watch ends here"})
		upstream.Add(&corev1.ConfigMap{})
		open := func(context.Context, metav1.ListOptions) (watch.Interface, error) {
			return watch.Filter(upstream, func(event watch.Event) (watch.Event, bool) { return event, true }), nil
		}
		var w Watcher
		if err := w.Watch(t.Context(), open, "1", time.Minute, func(watch.EventType, client.Object) { t.Error("an event came after the error") }); err == nil {
			t.Error("the watch's error was dropped")
		}
	})
}
