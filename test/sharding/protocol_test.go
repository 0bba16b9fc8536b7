package sharding

import (
	"fmt"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// lease is a member in another language.
func (s scope) lease(name string, seconds int32) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: s.Meta(name, v1alpha1.LabelRing, s.Name),
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &name, LeaseDurationSeconds: &seconds},
	}
}

func (s scope) answer(lease *coordinationv1.Lease, epoch int64, held string) {
	s.Patch(lease, fmt.Sprintf(`{"metadata":{"annotations":{"signet.dev/applied":"%s/%d","signet.dev/held":%q}}}`,
		s.Ring().UID, epoch, held))
}

func TestTheLeaseProtocolByHand(t *testing.T) {
	s := startRing(t)
	a, b := s.lease("a", 300), s.lease("b", 300)
	s.Create(a)
	s.awaitRow("a", "0-11", "")
	before := s.Ring().Status.Epoch
	s.Create(b)
	s.awaitRow("a", "0-5", "6-11")

	// An answer from before the partitions were taken says nothing of them.
	s.answer(a, before, "")
	s.Create(s.lease("clock", 999))
	s.AwaitCondition(v1alpha1.ConditionLeasesValid, v1alpha1.ReasonMalformedLease)
	testbed.Equal(t, "b's partitions after a stale answer", rowOf(s.Ring(), "b").Partitions, "")

	s.answer(a, s.Ring().Status.Epoch, "0-5,11")
	s.awaitRow("b", "6-10", "")
	s.Patch(a, `{"spec":{"holderIdentity":null}}`)
	s.awaitRow("b", "0-11", "")

	// A lost table comes back with a higher epoch, and grants nothing until it is answered.
	ring := s.Ring()
	before = ring.Status.Epoch
	testbed.Must(t, s.Client.Status().
		Patch(t.Context(), ring, client.RawPatch(types.MergePatchType, []byte(`{"status":null}`))))
	s.awaitRow("b", "", "0-11")
	ring = s.Ring()
	if ring.Status.Epoch <= before {
		t.Errorf("the epoch went from %d to %d", before, ring.Status.Epoch)
	}
	s.answer(b, ring.Status.Epoch, "")
	s.awaitRow("b", "0-11", "")
	s.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonRegistered)
}

// The renewals are further apart than the test's patience, so they cannot be what carries the answers.
func TestEveryTableIsAnswered(t *testing.T) {
	s, opts, log := startRing(t), shard.Options{LeaseDuration: 300 * time.Second}, &journal{}
	replicas := []*replica{s.start("a", opts, log.record), s.start("b", opts, log.record)}
	s.settle(replicas...)
	testbed.Eventually(t, func() error {
		ring := s.Ring()
		for _, r := range replicas {
			lease := &coordinationv1.Lease{}
			testbed.Must(t, s.Client.Get(t.Context(), client.ObjectKey{Namespace: s.Name, Name: r.LeaseName()}, lease))
			want := v1alpha1.Answer{RingUID: ring.UID, Epoch: ring.Status.Epoch, Held: r.Partitions()}
			if got, err := v1alpha1.ParseAnswer(lease.Annotations); err != nil || got != want {
				return fmt.Errorf("%s answers %v to epoch %d", r.name, lease.Annotations, want.Epoch)
			}
		}
		return nil
	})
}

func TestAStillLeaseIsFencedAndCleared(t *testing.T) {
	s := startRing(t)
	dead := s.lease("dead", 1)
	s.Create(dead, s.lease("live", 300))
	s.AwaitMembers(1)
	s.awaitRow("live", "0-11", "")
	s.Await(dead, func() error {
		if dead.Spec.HolderIdentity != nil {
			return fmt.Errorf("its holder is %q", *dead.Spec.HolderIdentity)
		}
		return nil
	})
	s.AwaitGone(dead)
}

func TestAVanishedLeaseIsWaitedOut(t *testing.T) {
	s := startRing(t)
	gone := s.lease("gone", 300)
	s.Create(gone)
	s.awaitRow("gone", "0-11", "")
	testbed.Must(t, s.Client.Delete(t.Context(), gone))
	s.Create(s.lease("gone", 300), s.lease("next", 300)) // A namesake is not the same member.
	s.awaitRow("next", "", "")
	s.awaitRow("gone", "", "0-11")
	testbed.Must(
		t,
		testbed.Contains(message(s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonLeaseVanished),
			v1alpha1.ConditionAssigned), "gone"),
	)
}

func TestAMemberWhoseLeaseIsDeletedRejoins(t *testing.T) {
	s := startRing(t)
	log := &journal{}
	s.fill()
	a := s.start("a", shard.Options{LeaseDuration: 3 * time.Second}, log.record)
	s.settle(a)
	log.await(t, "a saw 0", 1)
	seen := log.count("a saw 0")
	testbed.Must(t, s.Client.DeleteAllOf(t.Context(), &coordinationv1.Lease{}, client.InNamespace(s.Name)))
	log.await(t, "a saw 0", seen+1)
}

func TestNoMembersAndMalformedLeases(t *testing.T) {
	s := startRing(t)
	for p, obj := range s.fill() {
		testbed.Equal(t, "the partition", obj.Labels[s.partition], fmt.Sprint(p))
	}
	testbed.Must(
		t,
		testbed.Contains(message(s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonNoMembers),
			v1alpha1.ConditionAssigned), "12 of 12", "no member"),
	)

	foreign, garbled, elsewhere := s.lease("foreign", 10), s.lease("garbled", 10), s.lease(s.Name, 300)
	foreign.Spec.HolderIdentity = new("other")
	garbled.Annotations = map[string]string{v1alpha1.AnnotationHeld: "lots"}
	elsewhere.Namespace = "default"
	s.Create(elsewhere, foreign, garbled, s.lease("long", 301))
	log := &journal{}
	s.settle(s.start("a", shard.Options{}, log.record))
	for p := range partitions {
		log.await(t, fmt.Sprint("a saw ", p), 1)
	}
	testbed.Must(t,
		testbed.Contains(message(s.AwaitCondition(v1alpha1.ConditionLeasesValid, v1alpha1.ReasonMalformedLease),
			v1alpha1.ConditionLeasesValid),
			"foreign: holderIdentity", "garbled: annotation signet.dev/held", "long: leaseDurationSeconds"))
}

func TestMissingRightsAreNamed(t *testing.T) {
	s := startRing(t)
	credentials, err := s.User(s.Name)
	testbed.Must(t, err)
	start := func() error {
		r := s.newReplica("a", credentials, ctrl.Options{})
		s.join(r, shard.Options{})
		s.addController(r, (&journal{}).record)
		<-s.run(r).done
		return r.err
	}
	testbed.Must(t, testbed.Contains(fmt.Sprint(start()), "list, watch on rings.signet.dev"))

	s.Create(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: s.Name}, Rules: []rbacv1.PolicyRule{
		{
			APIGroups: []string{"signet.dev"}, Resources: []string{"rings"}, ResourceNames: []string{s.Name},
			Verbs: []string{"list", "watch"},
		},
		{APIGroups: []string{""}, Resources: []string{"configmaps", "secrets"}, Verbs: []string{"get", "list", "watch"}},
	}}, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: s.Name},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: s.Name}},
	})
	testbed.Eventually(t, func() error {
		_, err := s.Kubectl(t.Context(), "", "auth", "can-i", "list", "secrets", "--as", s.Name)
		return err
	})
	testbed.Must(t, testbed.Contains(fmt.Sprint(start()),
		"create, get, update on leases.coordination.k8s.io in namespace "+s.Name, "patch on configmaps", "patch on secrets"))
}
