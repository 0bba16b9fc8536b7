package sharding

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestAMemberNeedsNoManagerAndNoCache(t *testing.T) {
	s := startRing(t)
	a := s.startBare("a")
	all := a.awaitPending(t, partitions)
	if _, end, ok := a.Tracker.Begin(t.Context(), inflight.Key{}, 0, ""); ok {
		end()
		t.Fatal("work began on a partition that was not activated")
	}
	a.Tracker.Activate(all)
	endWork := map[int]func(){}
	for p := range all.Granted.All() {
		_, end, ok := a.Tracker.Begin(t.Context(), inflight.Key{}, p, "")
		if !ok {
			t.Fatalf("no work began on partition %d", p)
		}
		endWork[p] = sync.OnceFunc(end)
		t.Cleanup(endWork[p])
	}
	writer, err := client.New(cluster.Config, client.Options{
		HTTPClient: a.FencedClient, Mapper: cluster.Client.RESTMapper(),
	})
	testbed.Must(t, err)
	testbed.Must(t, writer.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: s.Meta("while-a-member")}))

	b := s.startBare("b")
	kept := a.await(t, "half of its partitions", func(state inflight.Snapshot) bool {
		return state.Granted.Len() == partitions/2
	}).Granted
	// Each grant to b shows that the coordinator has read an answer of a's, and has left the busy partitions alone.
	var ended v1alpha1.PartitionSet
	for p := range all.Granted.Difference(kept).All() {
		endWork[p]()
		ended.Insert(p)
		granted := b.await(t, fmt.Sprint("partition ", p), func(state inflight.Snapshot) bool {
			return state.Granted.Has(p)
		}).Granted
		testbed.Equal(t, "b's partitions", granted.String(), ended.String())
	}
	b.Tracker.Activate(b.awaitPending(t, partitions/2))

	for p := range kept.All() {
		endWork[p]()
	}
	if err := a.leave(); !errors.Is(err, context.Canceled) {
		t.Errorf("HoldLease returned %v, want its context's error", err)
	}
	lease := &coordinationv1.Lease{}
	testbed.Must(
		t, client.IgnoreNotFound(s.Client.Get(t.Context(), client.ObjectKey{Namespace: s.Name, Name: all.LeaseName}, lease)),
	)
	testbed.Equal(t, "the holder of a's Lease", ptr.Deref(lease.Spec.HolderIdentity, ""), "")
	if err := writer.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: s.Meta("after-leaving")}); !errors.Is(err,
		inflight.ErrFenced) {
		t.Errorf("a write after leaving returned %v, want ErrFenced", err)
	}
	testbed.Equal(t, "what b gained when a left", b.awaitPending(t, partitions/2).Pending.Partitions.String(),
		kept.String())
}

// bareMember is a member with no manager and no cache. The test activates its partitions.
type bareMember struct {
	*member.Member
	// leave waits for the member's work to end, and returns HoldLease's error.
	leave func() error
}

func (s scope) startBare(name string) bareMember {
	s.t.Helper()
	httpClient, err := rest.HTTPClientFor(cluster.Config)
	testbed.Must(s.t, err)
	mapper, err := apiutil.NewDynamicRESTMapper(cluster.Config, httpClient)
	testbed.Must(s.t, err)
	m, err := member.New(member.Options{
		Ring: s.Name, Name: name, Config: cluster.Config, HTTPClient: httpClient, Mapper: mapper,
		Namespaces:    func(*meta.RESTMapping) []string { return []string{metav1.NamespaceAll} },
		LeaseDuration: 2 * time.Minute, // Longer than any wait, so no partition moves because a Lease ran out.
	})
	testbed.Must(s.t, err)
	_, stop, err := m.Start(s.t.Context())
	testbed.Must(s.t, err)

	running, stopJoining := context.WithCancel(s.t.Context())
	stopped, left := make(chan struct{}), make(chan error)
	go func() { left <- m.HoldLease(running, stopped) }()
	leave := sync.OnceValue(func() error {
		defer stop()
		stopJoining()
		m.Tracker.ShutDown()
		close(stopped)
		return <-left
	})
	s.t.Cleanup(func() { _ = leave() })
	return bareMember{m, leave}
}

func (m bareMember) await(t *testing.T, what string, condition func(inflight.Snapshot) bool) inflight.Snapshot {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	state, ok := m.Tracker.Await(ctx, condition)
	if !ok {
		t.Fatalf("member %q never had %s: it is granted %q, and %q is pending", state.LeaseName, what, state.Granted,
			state.Pending.Partitions)
	}
	return state
}

func (m bareMember) awaitPending(t *testing.T, n int) inflight.Snapshot {
	t.Helper()
	return m.await(t, fmt.Sprint(n, " pending partitions"), func(state inflight.Snapshot) bool {
		return state.Pending.Partitions.Len() == n
	})
}
