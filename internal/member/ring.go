package member

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// ringFeed gives the tracker each version of the Ring, in order.
func (m *Member) ringFeed() request.Feed {
	return request.Feed{
		Subject: "the Ring", List: m.listRing, Watch: m.watchRing, Handle: m.handleRing, Probe: m.probeRing,
		Lifetime: request.BriefWatch, Rewound: m.Rewound, ListAfterFailure: true,
		Report: request.LogLasting(m.opts.Log, "Cannot watch the Ring; retrying"),
	}
}

// readRing returns the Ring, or nil if there is none, and the resourceVersion of the read. That is
// empty if the CRD is not installed. The read is consistent.
func (m *Member) readRing(ctx context.Context) (_ *v1alpha1.Ring, version string, _ error) {
	ctx, cancel := request.WithTimeout(ctx, request.Timeout)
	defer cancel()
	rings := &v1alpha1.RingList{}
	if err := m.client.List(ctx, rings, client.MatchingFields{metav1.ObjectNameField: m.opts.Ring}); err != nil ||
		len(rings.Items) == 0 {
		return nil, rings.ResourceVersion, client.IgnoreNotFound(err)
	}
	return &rings.Items[0], rings.ResourceVersion, nil
}

func (m *Member) listRing(ctx context.Context) (version string, _ error) {
	ring, version, err := m.readRing(ctx)
	if err != nil {
		return "", err
	}
	if known := m.Tracker.Snapshot().Ring; known != nil && ring != nil {
		_ = m.checkTime("the Ring", known, ring) // The member has ended by then.
	}
	m.Tracker.SetRing(ring)
	return version, nil
}

func (m *Member) probeRing(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	rings, byName := &v1alpha1.RingList{}, client.MatchingFields{metav1.ObjectNameField: m.opts.Ring}
	return rings, m.client.List(ctx, rings, &client.ListOptions{Raw: &opts, Limit: opts.Limit}, byName)
}

func (m *Member) watchRing(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	return m.client.Watch(ctx, &v1alpha1.RingList{}, &client.ListOptions{Raw: &opts}, client.MatchingFields{
		metav1.ObjectNameField: m.opts.Ring,
	})
}

func (m *Member) handleRing(_ context.Context, event watch.EventType, obj client.Object) {
	switch event {
	case watch.Deleted:
		m.Tracker.SetRing(nil)
	case watch.Added, watch.Modified:
		m.Tracker.SetRing(obj.(*v1alpha1.Ring))
	}
}

// awaitRing returns the Ring once it exists and is not being deleted.
func (m *Member) awaitRing(ctx context.Context) (*v1alpha1.Ring, error) {
	defer time.AfterFunc(time.Second, func() { m.opts.Log.Info("Waiting for the Ring to be created") }).Stop()
	state, ok := m.Tracker.Await(ctx, func(s inflight.Snapshot) bool {
		return s.Ring != nil && s.Ring.DeletionTimestamp == nil
	})
	if !ok {
		return nil, ctx.Err()
	}
	if !m.Joinable(state.Ring) {
		return nil, wrongType(state.Ring)
	}
	return state.Ring, nil
}

// Joinable reports whether there is a Ring that takes this member.
func (m *Member) Joinable(ring *v1alpha1.Ring) bool {
	return ring != nil && ring.DeletionTimestamp == nil && m.leaseNamespace(ring) != ""
}

func wrongType(ring *v1alpha1.Ring) error {
	return fmt.Errorf("cannot join Ring %s: its members.type is %s, not Leases", ring.Name, ring.Spec.Members.Type)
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
