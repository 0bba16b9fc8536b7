//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/webhook"
)

const (
	// strictName is the name of a Ring with failurePolicy Fail, and of its namespace.
	strictName = "strict"
	writers    = 4
)

// requests is a stream of creates under that Ring, where each call that the webhook misses is a failed create.
// They are dry runs, which pass through admission as others do.
type requests struct{ sent, failed atomic.Int64 }

// startRequests fails the test if a request fails from now until the test's end. The uninstall removes the Ring.
func startRequests(t *testing.T) *requests {
	t.Cleanup(func() {
		run(t, "kubectl delete namespace strict")
	})
	run(t, "kubectl apply -f test/e2e/testdata/strict.yaml; kubectl wait --for=condition=Ready ring/strict --timeout=3m")
	r := &requests{}
	await(t, r.create)

	var writing sync.WaitGroup
	t.Cleanup(func() {
		writing.Wait()
		t.Logf("%d of %d requests failed", r.failed.Load(), r.sent.Load())
	})
	for range writers {
		writing.Go(func() {
			for ticks := time.Tick(50 * time.Millisecond); t.Context().Err() == nil; <-ticks {
				if err := r.create(); err != nil && r.failed.Add(1) <= 10 {
					t.Errorf("at %s: %v", time.Now().Format(time.StampMilli), err)
				}
			}
		})
	}
	return r
}

func (r *requests) create() error {
	return tryStamp(strictName, fmt.Sprint("object-", r.sent.Add(1)))
}

// tryStamp fails unless a dry-run create is stamped, in the namespace that has the Ring's name.
func tryStamp(ring, name string) error {
	obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ring, Name: name}}
	if err := cluster.Client.Create(context.Background(), obj, client.DryRunAll); err != nil {
		return err
	}
	if obj.Labels[v1alpha1.PartitionLabel(ring)] == "" {
		return fmt.Errorf("%s was not stamped", obj.Name)
	}
	return nil
}

// awaitMore waits for a second's worth of requests.
func (r *requests) awaitMore(t *testing.T) {
	t.Helper()
	want := r.sent.Load() + 20*writers
	await(t, func() error {
		if r.sent.Load() < want {
			return errors.New("the requests have stopped")
		}
		return nil
	})
}

// reconnect has the API server open new connections to the webhook, as it does after any edit of a Ring. On its old
// ones it would not notice an untrusted certificate.
func (r *requests) reconnect(t *testing.T) {
	t.Helper()
	path := func() string {
		return run(t, "kubectl get mutatingwebhookconfiguration %s -o jsonpath='{.webhooks[0].clientConfig.service.path}'",
			webhook.ConfigurationName(strictName))
	}
	before := path()
	run(
		t,
		`kubectl patch ring strict --type=merge -p `+
			`'{"spec":{"objectSelector":{"matchExpressions":[{"key":"unused-%d","operator":"DoesNotExist"}]}}}'`, r.sent.Load(),
	)
	await(t, func() error {
		if path() == before {
			return errors.New("the webhook's path has not changed")
		}
		return nil
	})
	r.awaitMore(t)
}
