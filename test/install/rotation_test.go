package install

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/webhook"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	writers       = 4
	servingSecret = "signet-webhook-tls"
)

// TestNoCreateFailsThroughRotationsAndRestarts runs under failurePolicy Fail, where one call that
// the webhook misses is one failed create.
func TestNoCreateFailsThroughRotationsAndRestarts(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	s := newSite(t, testbed.Namespace, nil)
	s.kubectl(t, "apply", "-k", testbed.Path("config/default"))
	pods := s.startPods(t, serverBinary(t))
	r := &rotation{site: s, t: t, scope: s.NewScope(t)}
	r.scope.StartRing("{failurePolicy: Fail, resources: [{resource: configmaps}]}")
	testbed.Eventually(t, r.create)
	stopLoad := r.startLoad()
	defer stopLoad()

	t.Log("Renewing the serving certificate")
	r.renew("signet-webhook", servingSecret)
	for _, p := range pods {
		r.deliver(p)
	}

	// The first Pod leads, so the leader lags once and the follower once.
	for i := range pods {
		t.Logf("Rotating the CA, with replica %d lagging", i)
		ca := r.renew("signet-ca", "signet-ca").Data["tls.crt"]
		for !bytes.Equal(r.renew("signet-webhook", servingSecret).Data["ca.crt"], ca) {
			t.Log("cert-manager had not seen the new CA yet")
		}
		r.deliver(pods[1-i])
		r.reconnect()
		r.deliver(pods[i])
	}
	r.reconnect()

	for i, p := range pods {
		t.Logf("Replacing replica %d", i)
		pods = append(pods, s.startPod(t, serverBinary(t)))
		p.terminate(t)
	}
	r.awaitCreates()
	stopLoad()
	t.Logf("%d objects were created", r.created.Load())
	requireNoRefusals(t, pods...)
}

type rotation struct {
	*site
	t       *testing.T
	scope   *testbed.Scope
	names   atomic.Int64
	created atomic.Int64
}

func (r *rotation) create() error {
	obj := &corev1.ConfigMap{ObjectMeta: r.scope.Meta(fmt.Sprint("object-", r.names.Add(1)))}
	if err := r.Client.Create(r.t.Context(), obj); err != nil {
		return err
	}
	if obj.Labels[v1alpha1.PartitionLabel(r.scope.Name)] == "" {
		return fmt.Errorf("%s was not stamped", obj.Name)
	}
	r.created.Add(1)
	return nil
}

// startLoad creates objects without pause. The API server reuses its connections, and so would
// miss a short spell with an untrusted certificate; handshakes of the test's own look for that.
func (r *rotation) startLoad() (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	repeat := func(pause time.Duration, step func() error) {
		running.Go(func() {
			for failures := 0; ctx.Err() == nil && failures < 3; time.Sleep(pause) {
				if err := step(); err != nil {
					failures++
					r.t.Error(err)
				}
			}
		})
	}
	for range writers {
		repeat(0, r.create)
	}
	repeat(50*time.Millisecond, func() error {
		var errs []error
		for _, p := range r.network.pods() {
			_, err := r.handshake(p)
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// handshake returns a Pod's certificate, if the Ring's CA bundle trusted it beforehand.
func (r *rotation) handshake(p *pod) (*x509.Certificate, error) {
	config := &admissionregistrationv1.MutatingWebhookConfiguration{}
	if err := r.Client.Get(r.t.Context(), client.ObjectKey{
		Name: webhook.ConfigurationName(r.scope.Name),
	}, config); err != nil {
		return nil, err
	}
	roots, err := cert.NewPoolFromBytes(config.Webhooks[0].ClientConfig.CABundle)
	if err != nil {
		return nil, err
	}
	conn, err := tls.Dial("tcp", p.ports["webhook"], &tls.Config{
		RootCAs: roots, ServerName: "signet-webhook." + r.namespace + ".svc",
	})
	if err != nil {
		return nil, fmt.Errorf("a handshake with a ready replica: %w", err)
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0], nil
}

// renew asks cert-manager for a new certificate and key, as cmctl renew does.
func (r *rotation) renew(name, secretName string) *corev1.Secret {
	r.t.Helper()
	old := get(r.t, r.site, secretName, &corev1.Secret{})
	certificate := &unstructured.Unstructured{
		Object: map[string]any{"apiVersion": "cert-manager.io/v1", "kind": "Certificate"},
	}
	testbed.Eventually(r.t, func() error {
		conditions, _, _ := unstructured.NestedSlice(get(r.t, r.site, name, certificate).Object, "status", "conditions")
		conditions = append(conditions, map[string]any{"type": "Issuing", "status": "True", "reason": "ManuallyTriggered"})
		testbed.Must(r.t, unstructured.SetNestedSlice(certificate.Object, conditions, "status", "conditions"))
		return r.Client.Status().Update(r.t.Context(), certificate)
	})
	renewed := old.DeepCopy()
	r.scope.Await(renewed, func() error {
		if bytes.Equal(renewed.Data["tls.key"], old.Data["tls.key"]) {
			return fmt.Errorf("%s still has its old key", secretName)
		}
		return nil
	})
	return renewed
}

// deliver gives a Pod the current Secret, and waits until the same process serves it.
func (r *rotation) deliver(p *pod) {
	r.t.Helper()
	want, err := cert.ParseCertsPEM(get(r.t, r.site, servingSecret, &corev1.Secret{}).Data["tls.crt"])
	testbed.Must(r.t, err)
	p.syncVolumes(r.t)
	testbed.Eventually(r.t, func() error {
		served, err := r.handshake(p)
		if err == nil && !served.Equal(want[0]) {
			err = errors.New("the replica still serves its old certificate")
		}
		return err
	})
	r.awaitCreates()
}

// reconnect has the API server open new connections to every replica. It does so when a webhook's
// path changes, as it does with any edit of the Ring.
func (r *rotation) reconnect() {
	r.t.Helper()
	before := map[*pod]int64{}
	for _, p := range r.network.pods() {
		before[p] = p.connections.Load()
	}
	testbed.Eventually(r.t, func() error {
		ring := r.scope.Ring()
		edited := ring.DeepCopy()
		edited.Spec.ObjectSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: fmt.Sprint("unused-", ring.Generation), Operator: metav1.LabelSelectorOpDoesNotExist},
		}}
		testbed.Must(r.t, r.Client.Patch(r.t.Context(), edited, client.MergeFrom(ring)))
		r.scope.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonRegistered)
		r.awaitCreates()
		for p, count := range before {
			if p.connections.Load() == count {
				return errors.New("the API server has opened no connection to one replica")
			}
		}
		return nil
	})
}

func (r *rotation) awaitCreates() {
	r.t.Helper()
	want := r.created.Load() + 10*writers
	testbed.Eventually(r.t, func() error {
		if r.created.Load() < want {
			return errors.New("the creates have stopped")
		}
		return nil
	})
}
