//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	// fleetName is the name of the Ring in testdata, and of its namespace.
	fleetName  = "fleet"
	partitions = 360
	// busyObjects are Secrets on which the members work without pause.
	busyObjects = 12
)

// fleet is a Ring whose members are the Pods of the Deployment "members".
type fleet struct {
	*journal
	// configMaps are edited in turn, since a second edit would find its object taken out of a backlog by the first.
	configMaps  []string
	edits       int
	partitionOf map[string]int

	tableMu sync.Mutex
	ring    *v1alpha1.Ring
	holders [partitions]string
	// moves counts the times that a partition got a new holder.
	moves int
}

// startFleet gives the members the rights that the plugin prints, and no others.
func startFleet(t *testing.T, manifest string, replicas, objects int) *fleet {
	t.Cleanup(func() {
		describeIfFailed(t, fleetName)
		// The uninstall removes the Ring, and the server's role.
		run(
			t,
			"kubectl delete --ignore-not-found namespace/fleet clusterrole/signet-member-fleet "+
				"clusterrolebinding/signet-member-fleet",
		)
	})
	run(t, `kubectl create namespace fleet
		kubectl label namespace fleet pod-security.kubernetes.io/enforce=restricted
		kubectl -n fleet create serviceaccount member
		kubectl signet rbac -f test/e2e/testdata/ring.yaml --service-account member | kubectl apply -f -`)
	f := &fleet{journal: startJournal(t, fleetName), ring: &v1alpha1.Ring{}}
	follow(t, &v1alpha1.Ring{}, &v1alpha1.RingList{}, client.MatchingFields{"metadata.name": fleetName}, f.see)
	run(t, "kubectl apply -f test/e2e/testdata/ring.yaml; kubectl wait --for=condition=Ready ring/fleet --timeout=3m")
	// A Ring can be Ready before kube-proxy routes the new Service.
	await(t, func() error { return tryStamp(fleetName, "probe") })

	f.createObjects(t, objects)
	run(t, "sed 's|localhost/member:dev|%s|; s|localhost/signet:dev|%s|' %s | kubectl apply -f -", *memberImage,
		*serverImage, manifest)
	f.awaitMembers(t, replicas)
	f.awaitBacklog(t)
	return f
}

func (f *fleet) createObjects(t *testing.T, configMaps int) {
	var objects []client.Object
	for _, i := range rand.Perm(configMaps) {
		name := fmt.Sprint("object-", i)
		f.configMaps = append(f.configMaps, name)
		objects = append(objects, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: fleetName, Name: name}})
	}
	for i := range busyObjects {
		objects = append(objects, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
			Namespace: fleetName, Name: busyName(i), Labels: map[string]string{history.LabelBusy: "true"},
		}})
	}
	testbed.Must(t, testbed.InParallel(len(objects), func(i int) error {
		return cluster.Client.Create(t.Context(), objects[i])
	}))
	f.partitionOf = map[string]int{}
	for _, obj := range objects {
		partition, err := strconv.Atoi(obj.GetLabels()[v1alpha1.PartitionLabel(fleetName)])
		if err != nil {
			t.Fatalf("%s was not stamped: its labels are %v", obj.GetName(), obj.GetLabels())
		}
		f.partitionOf[obj.GetName()] = partition
	}
}

func busyName(i int) string { return fmt.Sprint("busy-", i) }

func (f *fleet) see(ring *v1alpha1.Ring) {
	f.tableMu.Lock()
	defer f.tableMu.Unlock()
	f.ring = ring
	for _, row := range ring.Status.Members {
		granted, err := v1alpha1.ParsePartitionSet(row.Partitions)
		if err != nil {
			f.t.Error(err)
		}
		for p := range granted.All() {
			if f.holders[p] != row.Name {
				f.holders[p] = row.Name
				f.moves++
			}
		}
	}
}

// movesDuring returns how often each partition moved, on average.
func (f *fleet) movesDuring(do func()) float64 {
	count := func() int {
		f.tableMu.Lock()
		defer f.tableMu.Unlock()
		return f.moves
	}
	before := count()
	do()
	return float64(count()-before) / partitions
}

// awaitMembers waits until the Deployment is at rest, and its Pods have even shares.
func (f *fleet) awaitMembers(t *testing.T, replicas int) {
	t.Helper()
	awaitRollout(t, fleetName, "members", replicas)
	await(t, func() error {
		ring := &v1alpha1.Ring{}
		testbed.Must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Name: fleetName}, ring))
		f.tableMu.Lock()
		defer f.tableMu.Unlock()
		if ring.ResourceVersion != f.ring.ResourceVersion {
			return errors.New("the watch of the Ring is behind")
		}
		return testbed.SharedEvenly(ring, replicas)
	})
}

// awaitBacklog waits until each object's last reconcile is by the Pod that holds it.
func (f *fleet) awaitBacklog(t *testing.T) {
	t.Helper()
	await(t, func() error {
		last := map[string]string{}
		for _, r := range f.began(time.Time{}) {
			last[r.Name] = r.Process
		}
		f.tableMu.Lock()
		defer f.tableMu.Unlock()
		for name, partition := range f.partitionOf {
			if holder := f.holders[partition]; !strings.HasPrefix(holder, fleetName+"-"+podOf(last[name])+"-") {
				return fmt.Errorf("%s is held by %s, and was last reconciled by %q", name, holder, last[name])
			}
		}
		return nil
	})
}

func podOf(process string) string {
	pod, _, _ := strings.Cut(process, "/")
	return pod
}

// awaitReconciled returns the first reconcile of each of the objects since a time.
func (f *fleet) awaitReconciled(t *testing.T, since time.Time, names []string) map[string]history.Record {
	t.Helper()
	first := map[string]history.Record{}
	await(t, func() error {
		for _, r := range slices.Backward(f.began(since)) {
			first[r.Name] = r
		}
		if i := slices.IndexFunc(names, func(name string) bool { return first[name].At.IsZero() }); i >= 0 {
			return fmt.Errorf("%s has not been reconciled", names[i])
		}
		return nil
	})
	return first
}

// stop ends the members, and judges their history.
func (f *fleet) stop(killed ...string) {
	run(f.t, "kubectl -n fleet scale deployment/members --replicas=0")
	f.requireOneWorker(killed...)
}
