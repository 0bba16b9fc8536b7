//go:build bench

package limits

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func median(do func()) time.Duration {
	times := make([]time.Duration, 11)
	for i := range times {
		times[i] = testbed.Timed(do)
	}
	slices.Sort(times)
	return times[len(times)/2]
}

// footprint is the server's live heap and its goroutines.
func footprint(t *testing.T) string {
	t.Helper()
	bytes, err := strconv.Atoi(
		regexp.MustCompile(`# HeapAlloc = (\d+)`).FindStringSubmatch(profile(t, "heap?gc=1&debug=1"))[1],
	)
	testbed.Must(t, err)
	n, _ := goroutines(t)
	return fmt.Sprintf("%d MiB of heap, %d goroutines", bytes>>20, n)
}

func TestMeasureAHungWebhook(t *testing.T) {
	s := startRing(t, plainRing)
	stamped := &corev1.ConfigMap{ObjectMeta: s.Meta("edited-and-deleted")}
	s.Create(stamped)
	hang(t, s, "z-")
	for name, write := range outOfScope(t, s, stamped) {
		took := testbed.Timed(write)
		t.Logf("%s: %s", name, took)
		if took > time.Second {
			t.Error("that is a delay")
		}
	}
	took := testbed.Timed(func() { s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("in-scope")}) })
	t.Logf("in scope: %s", took)
	if took > 3*time.Second {
		t.Error("that is over 3s")
	}

	s = startRing(t, plainRing)
	hang(t, s, "a-")
	took = testbed.Timed(func() { s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("in-scope")}) })
	t.Logf("in scope, before a webhook that changes the object: %s", took)
	if took > 3*time.Second {
		t.Error("that is over 3s")
	}
}

func TestMeasureALargeObject(t *testing.T) {
	for name, s := range map[string]*testbed.Scope{
		"no Ring": cluster.NewScope(t), "default key": startRing(t, plainRing), "key from the body": startRing(t, bodyRing),
	} {
		text, err := json.Marshal(large(s, "large"))
		testbed.Must(t, err)
		t.Logf("%s: a dry-run create of %d bytes takes %s", name, len(text),
			median(func() { testbed.Must(t, s.Client.Create(t.Context(), large(s, "large"), client.DryRunAll)) }))
	}
}

func TestMeasureManyLeases(t *testing.T) {
	for _, n := range []int{500, v1alpha1.MaxMembers + 1} {
		s := startRing(t, plainRing)
		took := testbed.Timed(func() { joinByHand(t, s, n) })
		if n > v1alpha1.MaxMembers {
			refusal := meta.FindStatusCondition(s.AwaitCondition(v1alpha1.ConditionLeasesValid,
				v1alpha1.ReasonMalformedLease).Status.Conditions, v1alpha1.ConditionLeasesValid)
			if !strings.Contains(refusal.Message, "limit of 1024 members") {
				t.Errorf("the condition says %q", refusal.Message)
			}
		}
		ring := s.Ring()
		text, err := json.Marshal(ring.Status)
		testbed.Must(t, err)
		t.Logf("%d Leases: even after %s and %d tables; %d KiB of status; %s", n, took, ring.Status.Epoch, len(text)>>10,
			footprint(t))
	}
}

func TestMeasureAHundredRings(t *testing.T) {
	f := newFleet(t)
	t.Logf("at the start: %s", footprint(t))
	took := testbed.Timed(func() {
		for batch := range 10 {
			f.add(batch, 10)
		}
	})
	t.Logf("100 Rings: at work after %s; %s", took, footprint(t))
	f.deleteAll()
	t.Logf("gone after %s", testbed.Timed(f.awaitNoTrace))
	t.Logf("at the end: %s", footprint(t))
}

func TestMeasureAnOwnerWithManyDependents(t *testing.T) {
	for _, n := range []int{1000, 10_000} {
		s := startRing(t, familyRing)
		owner := &corev1.ConfigMap{ObjectMeta: s.Meta("owner")}
		s.Create(owner)
		took := testbed.Timed(func() {
			testbed.Must(t, testbed.InParallel(n, func(i int) error {
				secret := &corev1.Secret{ObjectMeta: s.Meta(strconv.Itoa(i))}
				secret.OwnerReferences = []metav1.OwnerReference{
					{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID, Controller: new(true)},
				}
				return s.Client.Create(t.Context(), secret)
			}))
		})
		t.Logf("%d dependents: created in %s; %s", n, took, footprint(t))

		took = testbed.Timed(func() {
			testbed.Must(t, s.Client.Delete(t.Context(), owner))
			testbed.Must(t, wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, 9*time.Minute, true,
				func(ctx context.Context) (bool, error) {
					err := s.Client.Get(ctx, client.ObjectKeyFromObject(owner), owner)
					return err != nil, client.IgnoreNotFound(err)
				}))
		})
		var left corev1.SecretList
		testbed.Must(t, s.Client.List(t.Context(), &left, client.InNamespace(s.Name)))
		t.Logf("%d dependents: the owner is gone after %s", n, took)
		if len(left.Items) > 0 {
			t.Errorf("%d dependents outlived it", len(left.Items))
		}
	}
}
