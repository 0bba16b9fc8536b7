package lifecycle_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/examples/ledger/api"
	"github.com/signet-k8s/signet/test/testbed"
)

// startLedger installs the example from its manifests, and runs two replicas with its own rights.
func startLedger(t *testing.T, s *testbed.Scope) (replicas []*testbed.Process) {
	for _, file := range []string{"rbac.yaml", "ring.yaml"} {
		_, err := s.Kubectl(t.Context(), "", "apply", "-f", testbed.Path("examples/ledger/"+file))
		testbed.Must(t, err)
	}
	binary, err := testbed.Build(t.Context(), "./examples/ledger")
	testbed.Must(t, err)
	config, err := s.ServiceAccount(t.Context(), "ledger-system", "ledger")
	testbed.Must(t, err)
	kubeconfig, err := s.WriteKubeconfig(config)
	testbed.Must(t, err)
	for range 2 {
		replica, err := s.Run(binary, "--kubeconfig", kubeconfig)
		testbed.Must(t, err)
		replicas = append(replicas, replica)
		t.Cleanup(func() {
			if err := replica.Stop(); err != nil || t.Failed() {
				t.Errorf("the replica ended with %v, and logged:\n%s", err, replica.Log())
			}
		})
	}
	ring := &v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: "ledger"}}
	s.Await(ring, func() error {
		if len(ring.Status.Members) != 2 || !meta.IsStatusConditionTrue(ring.Status.Conditions, v1alpha1.ConditionReady) {
			return fmt.Errorf("the Ring's status is %+v", ring.Status)
		}
		return nil
	})
	return replicas
}

func awaitLedger(s *testbed.Scope, namespace string, want map[string]int32) *api.Ledger {
	var balance int64
	for _, amount := range want {
		balance += int64(amount)
	}
	ledger := &api.Ledger{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "ledger"}}
	s.Await(ledger, func() error {
		if !maps.Equal(ledger.Status.Entries, want) || ledger.Status.Balance != balance {
			return fmt.Errorf("the Ledger has %+v, want %v", ledger.Status, want)
		}
		return nil
	})
	return ledger
}

func awaitPosted(s *testbed.Scope, e *api.Entry, reason string) {
	s.Await(e, func() error {
		if c := meta.FindStatusCondition(e.Status.Conditions, "Posted"); c == nil || c.Reason != reason {
			return fmt.Errorf("%s has %v, want the reason %s", e.Name, c, reason)
		}
		return nil
	})
}

func TestLedgerExample(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	s.Patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Name}},
		`{"metadata":{"labels":{"example.com/ledger":"true"}}}`)
	replicas := startLedger(t, s)
	want := map[string]int32{}
	post := func(name string, amount int32) *api.Entry {
		e := &api.Entry{ObjectMeta: s.Meta(name), Spec: api.EntrySpec{Amount: amount}}
		s.Create(e)
		want[name] = amount
		return e
	}

	t.Log("An Entry waits for its Ledger.")
	early := post("early", 0)
	awaitPosted(s, early, "NoLedger")
	s.Create(&api.Ledger{ObjectMeta: s.Meta("ledger")})
	awaitPosted(s, early, "Posted")
	ledger := awaitLedger(s, s.Name, want)

	t.Log("Entries that come together are posted one at a time.")
	s.Patch(ledger, pause)
	awaitBarrier(t, s, 1)
	var last *api.Entry
	for i := range int32(12) {
		last = post(fmt.Sprint("e", i), i-3)
	}
	logged := []int{len(replicas[0].Log()), len(replicas[1].Log())}
	s.Patch(ledger, resume)
	awaitLedger(s, s.Name, want)
	for i, replica := range replicas {
		if log := replica.Log()[logged[i]:]; strings.Contains(log, "Operation cannot be fulfilled on ledgers") {
			t.Errorf("two writes of the Ledger met:\n%s", log)
		}
	}

	t.Log("A deleted Entry leaves the Ledger.")
	testbed.Must(t, s.Client.Delete(t.Context(), last))
	s.AwaitGone(last)
	delete(want, last.Name)
	awaitLedger(s, s.Name, want)

	t.Log("A paused Ledger stays as it is, and catches up afterwards.")
	s.Patch(ledger, pause)
	post("late", 7)
	s.Patch(entry(s.Meta("e0")), `{"spec":{"amount":100}}`)
	want["e0"] = 100
	testbed.Must(t, s.Client.Delete(t.Context(), early))
	delete(want, early.Name)
	awaitBarrier(t, s, 2)
	awaitFinalizers(s, early, "ledger.example.com/posting")
	version := ledger.ResourceVersion
	testbed.Must(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(ledger), ledger))
	if ledger.ResourceVersion != version {
		t.Errorf("the paused Ledger changed to %+v", ledger.Status)
	}
	s.Patch(ledger, resume)
	awaitLedger(s, s.Name, want)
	s.AwaitGone(early)

	t.Log("A deleted Ledger takes its Entries along.")
	testbed.Must(t, s.Client.Delete(t.Context(), ledger))
	for name := range want {
		s.AwaitGone(entry(s.Meta(name)))
	}
}

// awaitBarrier has the operator do a round of work in the example's own namespace, which shows that
// it was running while it left another Ledger alone.
func awaitBarrier(t *testing.T, s *testbed.Scope, round int32) {
	_, err := s.Kubectl(t.Context(), "", "apply", "-f", testbed.Path("examples/ledger/books.yaml"))
	testbed.Must(t, err)
	awaitLedger(s, "books", map[string]int32{"sales": 120, "rent": -50})
	s.Patch(entry(metav1.ObjectMeta{Namespace: "books", Name: "sales"}), fmt.Sprintf(`{"spec":{"amount":%d}}`, round))
	awaitLedger(s, "books", map[string]int32{"sales": round, "rent": -50})
}
