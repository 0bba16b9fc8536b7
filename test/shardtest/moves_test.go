package shardtest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/pkg/shard/shardtest"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestObjectsAreStampedAndMoved(t *testing.T) {
	s := newScope(t)
	older := s.configMap("older-than-the-ring", "key", "two")
	ring, label := s.start(s.options(reconcileWith(sign))), v1alpha1.PartitionLabel(s.Name)

	root := s.configMap("root", "key", "one")
	child := &corev1.Secret{ObjectMeta: s.Meta("child")}
	child.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: root.Name, UID: root.UID}}
	generated := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Name, GenerateName: "generated-"}}
	s.Create(child, generated)
	testbed.Equal(t, "the partition of a new root", root.Labels[label], strconv.Itoa(v1alpha1.PartitionOf("one", 12)))
	testbed.Equal(t, "the partition of a new dependent", child.Labels[label], root.Labels[label])
	s.Patch(child, `{"metadata":{"labels":null}}`)
	testbed.Equal(t, "the partition after the test took it off", child.Labels[label], root.Labels[label])
	s.awaitData(generated, "by", s.holder(ring, generated).LeaseName())

	a, b := s.holder(ring, root), s.holder(ring, older)
	if a == b {
		t.Fatal("both keys start on one member")
	}
	want := func(when string, holderOfRoot, holderOfOlder *shard.Member) {
		t.Helper()
		if s.holder(ring, root) != holderOfRoot || s.holder(ring, child) != holderOfRoot ||
			s.holder(ring, older) != holderOfOlder {
			t.Fatalf("an object has the wrong holder %s", when)
		}
		testbed.Must(t, holderOfRoot.GetCache().Get(t.Context(), client.ObjectKeyFromObject(root), &corev1.ConfigMap{}))
		s.awaitData(root, "by", holderOfRoot.LeaseName())
		s.awaitData(older, "by", holderOfOlder.LeaseName())
	}
	want("at the start", a, b)
	testbed.Must(t, ring.MoveAll(t.Context()))
	want("after MoveAll", b, a)
	testbed.Must(t, ring.Move(t.Context(), root, child))
	want("after one family moved", a, a)
	testbed.Must(t, ring.Move(t.Context(), older))
	want("after another moved", a, b)
	s.Patch(root, `{"metadata":{"labels":{"key":"two"}}}`)
	want("after a drain", b, b)

	_, err := ring.Holder(t.Context(), &corev1.Service{ObjectMeta: s.Meta("other-kind")})
	wantError(t, err, "Service is not one of the Ring's resources")
	wantError(t, ring.Move(t.Context(), &corev1.ConfigMap{ObjectMeta: s.Meta("absent")}), "absent does not exist")
	wantError(t, ring.Move(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "x"}}),
		"does not cover its namespace")
	unowned := &corev1.Secret{ObjectMeta: s.Meta("unowned")}
	s.Create(unowned)
	wantError(t, ring.Move(t.Context(), unowned), "no owner in the Ring")
}

// The controller counts the edits of an object's "input". With the bug, it keeps the count in memory.
func TestAMoveExposesStateThatIsKeptInMemory(t *testing.T) {
	for name, test := range map[string]struct {
		inMemory bool
		want     string
	}{"with the bug": {true, "1"}, "without": {false, "3"}} {
		t.Run(name, func(t *testing.T) {
			s := newScope(t)
			ring := s.start(s.options(reconcileWith(func(*shard.Member) func(context.Context, *corev1.ConfigMap) bool {
				remembered := map[string]int{}
				return func(_ context.Context, obj *corev1.ConfigMap) bool {
					if obj.Data["input"] == obj.Data["seen"] {
						return false
					}
					edits, _ := strconv.Atoi(obj.Data["edits"])
					if test.inMemory {
						remembered[obj.Data["input"]] = 1
						edits = len(remembered) - 1
					}
					obj.Data["seen"], obj.Data["edits"] = obj.Data["input"], strconv.Itoa(edits+1)
					return true
				}
			})))
			obj := s.configMap("counted")
			edit := func(input string) string {
				s.Patch(obj, fmt.Sprintf(`{"data":{"input":%q}}`, input))
				s.awaitData(obj, "seen", input)
				return obj.Data["edits"]
			}
			edit("first")
			testbed.Equal(t, "the count on one member", edit("second"), "2")
			testbed.Must(t, ring.Move(t.Context(), obj))
			testbed.Equal(t, "the count after a move", edit("third"), test.want)
		})
	}
}

func TestMoveAndStopWaitForAReconcileAndCrashDoesNot(t *testing.T) {
	s := newScope(t)
	began, finish, lastWrite := make(chan struct{}, 1), make(chan struct{}), make(chan error, 1)
	opts := s.options(reconcileWith(func(member *shard.Member) func(context.Context, *corev1.ConfigMap) bool {
		return func(ctx context.Context, obj *corev1.ConfigMap) bool {
			if obj.Data["slow-on"] != member.LeaseName() {
				return sign(member)(ctx, obj)
			}
			began <- struct{}{}
			select {
			case <-finish:
			case <-ctx.Done():
			}
			delete(obj.Data, "slow-on")
			lastWrite <- errors.Join(context.Cause(ctx), member.GetClient().Update(context.WithoutCancel(ctx), obj))
			return false
		}
	}))
	opts.Member.GracePeriod = time.Hour
	ring, obj := s.start(opts), s.configMap("slow")
	beginSlowReconcile := func() *shard.Member {
		member := s.holder(ring, obj)
		s.awaitData(obj, "by", member.LeaseName())
		s.Patch(obj, fmt.Sprintf(`{"data":{"slow-on":%q}}`, member.LeaseName()))
		receive(t, "the slow reconcile", began)
		return member
	}

	first := beginSlowReconcile()
	wantError(t, s.abandonMove(ring, first, obj), "context canceled")
	_, err := ring.Holder(t.Context(), obj)
	wantError(t, err, "a handover is under way")
	finish <- struct{}{}
	testbed.Must(t, receive(t, "the write during a move", lastWrite))
	testbed.Must(t, ring.Move(t.Context()))

	second := beginSlowReconcile()
	stopped := make(chan error, 1)
	go func() { stopped <- ring.Stop(t.Context(), second) }()
	s.awaitLettingGo(second, obj)
	finish <- struct{}{}
	testbed.Must(t, receive(t, "the write during a stop", lastWrite))
	testbed.Must(t, receive(t, "Stop", stopped))
	wantError(t, ring.Stop(t.Context(), second), "not one of the Ring's two running members")

	testbed.Equal(t, "the holder after a stop", beginSlowReconcile(), first)
	testbed.Must(t, ring.Crash(t.Context(), first))
	if err := receive(t, "the write after a crash", lastWrite); !errors.Is(err, shard.ErrFenced) {
		t.Errorf("the crashed member's reconcile ended with %v, want ErrFenced", err)
	}
	third := s.holder(ring, obj)
	if third == first || third == second {
		t.Fatal("a member that has ended holds the object")
	}
	s.awaitData(obj, "by", third.LeaseName())
	if obj.Data["slow-on"] == "" {
		t.Error("the crashed member's write was stored")
	}
}

// awaitLettingGo waits until a member takes no more work on an object.
func (s scope) awaitLettingGo(member *shard.Member, obj client.Object) {
	s.t.Helper()
	partition, _ := v1alpha1.ParsePartition(obj.GetLabels()[v1alpha1.PartitionLabel(s.Name)])
	testbed.Eventually(s.t, func() error {
		if member.Partitions().Has(partition) {
			return errors.New("the member still takes work on the object")
		}
		return nil
	})
}

// abandonMove cancels a Move once the holder has answered that it is still at work, and returns Move's error.
func (s scope) abandonMove(ring *shardtest.Ring, holder *shard.Member, obj client.Object) error {
	s.t.Helper()
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	moved := make(chan error, 1)
	go func() { moved <- ring.Move(ctx, obj) }()
	s.awaitLettingGo(holder, obj)
	lease := &coordinationv1.Lease{ObjectMeta: s.Meta(holder.LeaseName())}
	s.Await(lease, func() error {
		return testbed.Contains(lease.Annotations[v1alpha1.AnnotationApplied], fmt.Sprint("/", s.Ring().Status.Epoch))
	})
	cancel()
	return receive(s.t, "Move to return", moved)
}
