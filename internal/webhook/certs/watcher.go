// Package certs serves the webhook's certificate and keeps the API server trusting it through a
// rotation.
//
// Replicas see new files at different times. So each adds its own CA to the webhook configurations,
// and goes on serving its old certificate until the API server has had time to learn of that CA.
package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/metrics"
)

const (
	pollInterval = 250 * time.Millisecond
	// propagation is the time that every API server is given to see a changed configuration.
	propagation = 2 * time.Second
	// retention is how long a bundle keeps other CAs after it last gained one. The kubelet brings a
	// replica's files up to date within about two minutes.
	retention = time.Hour
	// annotationExtended holds the time at which a configuration's bundle last gained a CA.
	annotationExtended = v1alpha1.Domain + "/ca-added-at"
)

// Watcher serves the certificate in a folder's tls.crt and tls.key, publishes its ca.crt, and reloads all three.
type Watcher struct {
	dir     string
	log     logr.Logger
	serving atomic.Pointer[tls.Certificate]
	ready   atomic.Bool

	mu sync.Mutex
	// cas are the CAs in ca.crt now. servingCAs are those that it had when the serving certificate was loaded.
	cas, servingCAs []*x509.Certificate

	// Only Run uses these.
	contests  *contest.Tracker
	files     string
	next      *tls.Certificate
	caChanged time.Time // when ca.crt or a bundle last gained a CA
}

// NewWatcher reads the folder.
func NewWatcher(dir string, log logr.Logger) (*Watcher, error) {
	w := &Watcher{dir: dir, log: log, files: contents(dir), contests: contest.NewTracker(contest.ConfigurationBackoff)}
	pair, err := readPair(dir)
	if err != nil {
		return nil, err
	}
	w.cas, err = readCAs(dir)
	if err != nil {
		return nil, err
	}
	if !signs(w.cas, pair) {
		log.Error(nil, "tls.crt has expired or is not signed by ca.crt, so the API server may refuse it", "path", dir)
	}
	w.serve(pair)
	return w, nil
}

// GetCertificate is for tls.Config.
func (w *Watcher) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return w.serving.Load(), nil
}

// Check is a readiness check. It passes once every bundle has had this replica's CA, and then keeps passing.
func (w *Watcher) Check(*http.Request) error {
	if !w.ready.Load() {
		return errors.New("the webhook configurations do not trust this replica's CA yet")
	}
	return nil
}

// Bundle returns the CA bundle that a configuration should have, and records on the configuration
// when that gains a CA. The configuration may be new.
func (w *Watcher) Bundle(config *admissionregistrationv1.MutatingWebhookConfiguration) []byte {
	var bundle []*x509.Certificate
	if len(config.Webhooks) > 0 {
		bundle, _ = cert.ParseCertsPEM(config.Webhooks[0].ClientConfig.CABundle) // A malformed bundle is replaced.
	}
	own, before := w.own(), len(bundle)
	for _, ca := range own {
		if !slices.ContainsFunc(bundle, ca.Equal) {
			bundle = append(bundle, ca)
		}
	}
	if before > 0 && len(bundle) > before {
		metav1.SetMetaDataAnnotation(&config.ObjectMeta, annotationExtended, time.Now().UTC().Format(time.RFC3339))
	} else if time.Since(extendedAt(config)) > retention {
		bundle = slices.DeleteFunc(bundle, func(ca *x509.Certificate) bool { return !slices.ContainsFunc(own, ca.Equal) })
	}
	return encode(bundle...)
}

// extendedAt returns when a configuration's bundle last gained a CA, or the zero time.
func extendedAt(config *admissionregistrationv1.MutatingWebhookConfiguration) time.Time {
	at, _ := time.Parse(time.RFC3339, config.Annotations[annotationExtended])
	return at
}

// Run reloads the files and publishes their CAs until ctx ends. c should read from a cache.
func (w *Watcher) Run(ctx context.Context, c client.Client) {
	var lastErr string
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		w.reload()
		if err := w.publish(ctx, c); err != nil {
			w.caChanged = time.Now()
			if ctx.Err() == nil && !apierrors.IsConflict(err) && err.Error() != lastErr {
				lastErr = err.Error()
				w.log.Error(err, "Could not add the CA to a webhook configuration; retrying")
			}
			return
		}
		lastErr = ""
		if time.Since(w.caChanged) >= propagation {
			w.ready.Store(true)
			if w.next != nil {
				w.serve(w.next)
			}
		}
	}, pollInterval)
}

func (w *Watcher) reload() {
	files := contents(w.dir)
	if files == w.files {
		return
	}
	w.files, w.next = files, nil
	cas, err := readCAs(w.dir)
	if err != nil {
		w.log.Error(err, "Keeping the certificates in use")
		return
	}
	w.mu.Lock()
	if !slices.EqualFunc(w.cas, cas, (*x509.Certificate).Equal) {
		w.cas, w.caChanged = cas, time.Now()
	}
	w.mu.Unlock()

	switch pair, err := readPair(w.dir); {
	case err != nil:
		w.log.Error(err, "Keeping the certificate in use")
	case !signs(w.own(), pair):
		w.log.Error(nil, "Keeping the certificate in use: tls.crt has expired or is not signed by ca.crt")
	default:
		w.next = pair
	}
}

// publish adds this replica's CAs to the configurations that lack one.
func (w *Watcher) publish(ctx context.Context, c client.Client) error {
	var configs admissionregistrationv1.MutatingWebhookConfigurationList
	if err := c.List(ctx, &configs, client.HasLabels{v1alpha1.LabelRing}, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	own := w.own()
	var postponed error
	for _, config := range configs.Items {
		if len(config.Webhooks) == 0 {
			continue
		}
		// Another replica may have just added this replica's CA, so the wait for propagation applies here too.
		if w.caChanged.IsZero() && time.Since(extendedAt(&config)) < retention {
			w.caChanged = time.Now()
		}
		if !slices.ContainsFunc(own, func(ca *x509.Certificate) bool {
			return !bytes.Contains(config.Webhooks[0].ClientConfig.CABundle, encode(ca))
		}) {
			continue
		}
		write := contest.Write{Object: config.Name, Goal: string(encode(own...))}
		if wait, _ := w.contests.Wait(write); wait > 0 {
			postponed = fmt.Errorf("another writer keeps taking it out of %s", config.Name)
			continue
		}
		config := config.DeepCopy()
		bundle := w.Bundle(config)
		for i := range config.Webhooks {
			config.Webhooks[i].ClientConfig.CABundle = bundle
		}
		if err := client.IgnoreNotFound(c.Update(ctx, config)); err != nil {
			return err
		}
		w.contests.Record(write)
		w.caChanged = time.Now()
	}
	return postponed
}

func (w *Watcher) own() []*x509.Certificate {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Concat(w.cas, w.servingCAs)
}

func (w *Watcher) serve(pair *tls.Certificate) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.servingCAs == nil || signs(w.cas, pair) {
		w.servingCAs = w.cas
	}
	w.serving.Store(pair)
	w.next = nil
	w.log.Info("Serving a certificate", "serial", pair.Leaf.SerialNumber.String(), "expires", pair.Leaf.NotAfter)

	lastCA := slices.MaxFunc(w.cas, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	metrics.CertificateExpiry.WithLabelValues("serving").Set(float64(pair.Leaf.NotAfter.Unix()))
	metrics.CertificateExpiry.WithLabelValues("ca").Set(float64(lastCA.NotAfter.Unix()))
}

func encode(cas ...*x509.Certificate) []byte {
	encoded, _ := cert.EncodeCertificates(cas...) // Writing to memory cannot fail.
	return encoded
}
