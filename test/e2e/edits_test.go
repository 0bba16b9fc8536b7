//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

// The edits are as frequent as in the benchmark, and as few of their requests are open at once.
const (
	editInterval     = 20 * time.Millisecond
	maxEditsInFlight = 25
)

type edit struct {
	name   string
	number int
	sent   time.Time
}

// editDuring sends edits for as long as do runs, and waits until they and the objects that moved are reconciled. It
// returns the 99th percentile of the time from before an edit's request to the start of the first reconcile that sees
// it.
func (f *fleet) editDuring(t *testing.T, do func()) time.Duration {
	t.Helper()
	var edits []edit
	var requests errgroup.Group
	requests.SetLimit(1 + maxEditsInFlight) // The loop below is one of the group.
	editing, stop := context.WithCancel(t.Context())
	defer stop()
	requests.Go(func() error {
		for ticks := time.Tick(editInterval); editing.Err() == nil; <-ticks {
			f.edits++
			e := edit{name: f.configMaps[f.edits%len(f.configMaps)], number: f.edits, sent: time.Now()}
			edits = append(edits, e)
			requests.Go(func() error {
				return cluster.Client.Patch(t.Context(), &corev1.ConfigMap{
					ObjectMeta: metav1.ObjectMeta{Namespace: fleetName, Name: e.name},
				},
					client.RawPatch(types.MergePatchType,
						fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, history.AnnotationEdit, e.number)))
			})
		}
		return nil
	})
	do()
	stop()
	testbed.Must(t, requests.Wait())

	var waits []time.Duration
	await(t, func() (err error) {
		waits, err = waitsOf(edits, f.began(edits[0].sent))
		return err
	})
	f.awaitBacklog(t)
	p99 := waits[len(waits)*99/100]
	t.Logf("%d edits waited %s at p50, %s at p99 and %s at most", len(waits), waits[len(waits)/2], p99,
		waits[len(waits)-1])
	return p99
}

// waitsOf returns how long each edit waited for its reconcile, shortest first.
func waitsOf(edits []edit, reconciles []history.Record) ([]time.Duration, error) {
	byName := map[string][]history.Record{}
	for _, r := range reconciles {
		byName[r.Name] = append(byName[r.Name], r)
	}
	var waits []time.Duration
	for _, e := range edits {
		i := slices.IndexFunc(byName[e.name], func(r history.Record) bool {
			seen, _ := strconv.Atoi(r.Edit) // An object that has never been edited counts as zero.
			return seen >= e.number
		})
		if i < 0 {
			return nil, fmt.Errorf("the edit of %s at %s has not been reconciled", e.name, e.sent.Format(time.StampMilli))
		}
		waits = append(waits, byName[e.name][i].At.Sub(e.sent).Round(time.Millisecond))
	}
	slices.Sort(waits)
	return waits, nil
}
