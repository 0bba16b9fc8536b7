package request

import (
	"context"
	"testing"
	"testing/synctest"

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
		w := NewWatcher(Feed{
			Watch: open, Lifetime: BriefWatch, Handle: func(context.Context, watch.EventType, client.Object) {
				t.Error("an event came after the error")
			},
		})
		if w.watch(t.Context(), func() {}) == nil {
			t.Error("the watch's error was dropped")
		}
	})
}
