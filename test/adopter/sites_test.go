package adopter

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// sites are the Websites of one namespace. No Job ever ends here, so a Website should get exactly one.
type sites struct {
	*testbed.Scope
	t *testing.T
}

func newSites(t *testing.T) sites {
	s := sites{cluster.NewScope(t), t}
	// The next test's replicas would find them.
	t.Cleanup(func() {
		testbed.Must(t, s.Client.DeleteAllOf(context.Background(), s.site(""), client.InNamespace(s.Name)))
	})
	return s
}

func (s sites) site(name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "web.example.com/v1", "kind": "Website", "metadata": map[string]any{"namespace": s.Name, "name": name},
	}}
}

func (s sites) create(name string, suspend bool) error {
	site := s.site(name)
	site.Object["spec"] = map[string]any{"revision": "0", "suspend": suspend}
	return s.Client.Create(context.Background(), site)
}

// edit gives a Website a revision, and resumes it.
func (s sites) edit(name string, revision int) error {
	change := fmt.Appendf(nil, `{"spec":{"revision":"%d","suspend":false}}`, revision)
	return s.Client.Patch(context.Background(), s.site(name), client.RawPatch(types.MergePatchType, change))
}

func (s sites) list() []unstructured.Unstructured {
	list := &unstructured.UnstructuredList{
		Object: map[string]any{"apiVersion": "web.example.com/v1", "kind": "WebsiteList"},
	}
	testbed.Must(s.t, s.Client.List(s.t.Context(), list, client.InNamespace(s.Name)))
	return list.Items
}

// served returns a check that every Website's status has caught up with the edits made until now.
func (s sites) served() func() error {
	edited := map[string]int64{}
	for _, site := range s.list() {
		edited[site.GetName()] = site.GetGeneration()
	}
	return func() (err error) {
		for _, site := range s.list() {
			if seen, _, _ := unstructured.NestedInt64(site.Object, "status",
				"observedGeneration"); seen < edited[site.GetName()] {
				err = errors.Join(err, fmt.Errorf("%s is unserved: its status is for generation %d, not %d", site.GetName(), seen,
					edited[site.GetName()]))
			}
		}
		return err
	}
}

// builtOnce checks that each Website has one Job.
func (s sites) builtOnce() (err error) {
	var jobs batchv1.JobList
	testbed.Must(s.t, s.Client.List(s.t.Context(), &jobs, client.InNamespace(s.Name)))
	builds := map[types.UID]int{}
	for _, job := range jobs.Items {
		builds[metav1.GetControllerOf(&job).UID]++
	}
	for _, site := range s.list() {
		if n := builds[site.GetUID()]; n == 0 {
			err = errors.Join(err, fmt.Errorf("%s has no Job", site.GetName()))
		} else if n > 1 {
			err = errors.Join(err, fmt.Errorf("%s was built twice: it has %d Jobs", site.GetName(), n))
		}
	}
	return err
}

// busySites is below the controller's number of workers, so that one replica can work on all at once.
const busySites = 6

// startLoad keeps editing a few Websites. It also keeps creating others and leaves those alone,
// because a later edit would hide an event that a switch had lost.
func (s sites) startLoad() (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var group errgroup.Group
	repeat := func(interval time.Duration, do func(i int) error) {
		group.Go(func() error {
			for i, tick := 0, time.Tick(interval); ctx.Err() == nil; i++ {
				if err := do(i); err != nil {
					return err
				}
				<-tick
			}
			return nil
		})
	}
	for i := range busySites {
		name := fmt.Sprint("busy-", i)
		testbed.Must(s.t, s.create(name, false))
		repeat(statusDelay, func(revision int) error { return s.edit(name, revision) })
	}
	repeat(statusDelay, func(i int) error { return s.create(fmt.Sprint("quiet-", i), false) })
	stop = func() {
		cancel()
		testbed.Must(s.t, group.Wait())
	}
	s.t.Cleanup(stop)
	return stop
}
