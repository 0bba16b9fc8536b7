package member

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/member/request"
)

// ringWatchLifetime is short, because a watch of the Ring that has gone silent holds up other members' handovers too.
const ringWatchLifetime = 30 * time.Second

// watchRing gives the tracker each version of the Ring, in order.
func (m *Member) watchRing(ctx context.Context) {
	log := func(err error) { m.opts.Log.Error(err, "Cannot watch the Ring; retrying") }
	m.ringWatcher.Run(ctx, log, func(ctx context.Context) (string, error) { return "read the Ring", m.listAndWatchRing(ctx) })
}

// listAndWatchRing reads the Ring and watches it for a while. The read is consistent, so it never
// returns an older version than an earlier watch has shown.
func (m *Member) listAndWatchRing(ctx context.Context) error {
	byName, rings := client.MatchingFields{metav1.ObjectNameField: m.opts.Ring}, &v1alpha1.RingList{}
	listCtx, cancel := context.WithTimeout(ctx, request.Timeout)
	defer cancel()
	if err := m.client.List(listCtx, rings, byName); err != nil {
		return err
	}
	if len(rings.Items) == 0 {
		m.Tracker.SetRing(nil)
	} else {
		m.Tracker.SetRing(&rings.Items[0])
	}
	open := func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
		return m.client.Watch(ctx, &v1alpha1.RingList{}, &client.ListOptions{Raw: &opts}, byName)
	}
	return m.ringWatcher.Watch(ctx, open, rings.ResourceVersion, ringWatchLifetime, func(event watch.EventType, obj client.Object) {
		if event == watch.Deleted {
			m.Tracker.SetRing(nil)
		} else if ring, ok := obj.(*v1alpha1.Ring); ok {
			m.Tracker.SetRing(ring)
		}
	})
}

// awaitRing returns the Ring once it exists and is not being deleted.
func (m *Member) awaitRing(ctx context.Context) (*v1alpha1.Ring, error) {
	defer time.AfterFunc(time.Second, func() { m.opts.Log.Info("Waiting for the Ring to be created") }).Stop()
	state, ok := m.Tracker.Await(ctx, func(s inflight.Snapshot) bool { return s.Ring != nil && s.Ring.DeletionTimestamp == nil })
	if !ok {
		return nil, ctx.Err()
	}
	if m.leaseNamespace(state.Ring) == "" {
		return nil, fmt.Errorf("cannot join Ring %s: its members.type is %s, not Leases", state.Ring.Name, state.Ring.Spec.Members.Type)
	}
	return state.Ring, nil
}

func (m *Member) leaseNamespace(ring *v1alpha1.Ring) string {
	switch ring.Spec.Members.Type {
	case v1alpha1.MembersLeases:
		return ring.Spec.Members.Namespace
	case v1alpha1.MembersBuiltin:
		return m.opts.BuiltinNamespace
	default:
		return ""
	}
}
