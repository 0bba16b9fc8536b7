package limits

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func profile(t *testing.T, path string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet,
		"http://"+pprofAddress+"/debug/pprof/"+path, nil)
	testbed.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	testbed.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testbed.Must(t, err)
	return string(text)
}

// goroutines counts the server's, apart from those of connections, which idle for a while. Every
// informer and watch has some that count.
func goroutines(t *testing.T) (n int, stacks string) {
	t.Helper()
	_, stacks, _ = strings.Cut(profile(t, "goroutine?debug=1"), "\n")
	ofConnection := regexp.MustCompile(
		`\(\*(conn|connReader|serverConn|http2serverConn|persistConn|ClientConn|http2ClientConn)` +
			`\)\.(serve|backgroundRead|readFrames|readLoop|writeLoop)\b`,
	)
	for stack := range strings.SplitSeq(strings.TrimSpace(stacks), "\n\n") {
		text, _, _ := strings.Cut(stack, " ")
		count, err := strconv.Atoi(text)
		testbed.Must(t, err)
		if !ofConnection.MatchString(stack) {
			n += count
		}
	}
	return n, stacks
}

// fleet is some Builtin rings over the ConfigMaps of one namespace.
type fleet struct {
	*testbed.Scope
	t *testing.T
}

const fleetRing = "resources: [{resource: configmaps, finalizer: {}}]"

func newFleet(t *testing.T) fleet {
	s := cluster.NewScope(t)
	s.Grant(s.ParseRing(fleetRing).Spec.Resources...)
	return fleet{s, t}
}

func (f fleet) rings() []v1alpha1.Ring {
	var all v1alpha1.RingList
	testbed.Must(f.t, f.Client.List(f.t.Context(), &all, client.MatchingLabels{testbed.ScopeLabel: f.Name}))
	return all.Items
}

// add returns once the new Rings are ready, have their member, and have stamped an object.
func (f fleet) add(batch, n int) {
	f.t.Helper()
	var added []*v1alpha1.Ring
	for i := range n {
		ring := f.ParseRing(fleetRing)
		ring.Name, ring.Labels = fmt.Sprintf("%s-%d-%d", f.Name, batch, i), map[string]string{testbed.ScopeLabel: f.Name}
		// Each batch has its own object, or every Ring would wake for every other's stamps.
		ring.Spec.ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"batch": strconv.Itoa(batch)}}
		f.Create(ring)
		added = append(added, ring)
	}
	for _, ring := range added {
		f.Await(ring, func() error {
			if !meta.IsStatusConditionTrue(ring.Status.Conditions, v1alpha1.ConditionReady) {
				return fmt.Errorf("%s is not ready: %v", ring.Name, ring.Status.Conditions)
			}
			return testbed.SharedEvenly(ring, 1)
		})
	}
	obj := &corev1.ConfigMap{ObjectMeta: f.Meta(strconv.Itoa(batch), "batch", strconv.Itoa(batch))}
	f.Create(obj)
	f.Await(obj, func() error {
		if len(obj.Finalizers) != n {
			return fmt.Errorf("it has %d of %d finalizers", len(obj.Finalizers), n)
		}
		return nil
	})
}

func (f fleet) deleteAll() {
	f.t.Helper()
	testbed.Must(f.t, f.Client.DeleteAllOf(f.t.Context(), &v1alpha1.Ring{},
		client.MatchingLabels{testbed.ScopeLabel: f.Name}))
}

// awaitNoTrace waits until neither the cluster nor the metrics have anything of the fleet's Rings.
func (f fleet) awaitNoTrace() {
	f.t.Helper()
	for left := len(f.rings()); left > 0; {
		testbed.Eventually(f.t, func() error {
			before := left
			left = len(f.rings())
			if left == before {
				time.Sleep(time.Second / 4) // The list is large.
				return fmt.Errorf("%d Rings are left", left)
			}
			return nil
		})
	}
	testbed.Eventually(f.t, func() error {
		configs := &admissionregistrationv1.MutatingWebhookConfigurationList{}
		leases := &coordinationv1.LeaseList{}
		objects := &corev1.ConfigMapList{}
		metrics, err := server.Metrics(f.t.Context())
		if err := errors.Join(err, f.Client.List(f.t.Context(), configs), f.Client.List(f.t.Context(), leases),
			f.Client.List(f.t.Context(), objects, client.InNamespace(f.Name))); err != nil {
			return err
		}
		for _, text := range []string{metrics, configs.String(), leases.String(), objects.String()} {
			if trace := regexp.MustCompile(`.{0,80}` + f.Name + `-\d+-\d+.{0,80}`).FindString(text); trace != "" {
				return fmt.Errorf("this is left: %s", trace)
			}
		}
		return nil
	})
}

// Not parallel: it counts the server's goroutines.
func TestRingsComeAndGoWithoutATrace(t *testing.T) {
	testbed.Long(t)
	f := newFleet(t)
	f.add(0, 1) // Some goroutines start with the first Ring, and stay.
	busy, _ := goroutines(t)
	f.deleteAll()
	f.awaitNoTrace()
	before, _ := goroutines(t)
	if busy <= before {
		t.Fatalf("the count does not see a Ring's goroutines: %d with it, %d without", busy, before)
	}

	for batch := 1; batch <= 10; batch++ {
		f.add(batch, 10)
		f.deleteAll() // They go while the next batch comes.
	}
	f.awaitNoTrace()
	testbed.Eventually(t, func() error {
		if after, stacks := goroutines(t); after > before {
			return fmt.Errorf("the server had %d goroutines, and now has %d:\n%s", before, after, stacks)
		}
		return nil
	})
}

// joinByHand creates that many Leases, and answers the tables until all have a row and the shares are even.
func joinByHand(t *testing.T, s *testbed.Scope, n int) {
	t.Helper()
	testbed.Must(t, testbed.InParallel(n, func(i int) error {
		return s.Client.Create(t.Context(), lease(s.Name, s.Name, fmt.Sprint("member-", i)))
	}))
	testbed.Eventually(t, func() error {
		ring := s.Ring()
		testbed.Must(t, testbed.InParallel(len(ring.Status.Members), func(i int) error {
			row := ring.Status.Members[i]
			if row.Releasing == "" {
				return nil
			}
			answer := fmt.Sprintf(`{"metadata":{"annotations":{%q:"%s/%d",%q:%q}}}`, v1alpha1.AnnotationApplied, ring.UID,
				ring.Status.Epoch, v1alpha1.AnnotationHeld, row.Partitions)
			return s.Client.Patch(t.Context(), lease(s.Name, s.Name, row.Name),
				client.RawPatch(types.MergePatchType, []byte(answer)))
		}))
		if len(ring.Status.Members) != min(n, v1alpha1.MaxMembers) {
			return fmt.Errorf("the table has %d rows", len(ring.Status.Members))
		}
		return testbed.SharedEvenly(ring, len(ring.Status.Members))
	})
}

func TestFiveHundredLeasesInOneRing(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	joinByHand(t, startRing(t, plainRing), 500)
}
