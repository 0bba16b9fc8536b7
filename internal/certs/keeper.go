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
	"github.com/signet-k8s/signet/internal/contest"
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

// Keeper serves the certificate in a folder's tls.crt and tls.key, publishes its ca.crt, and reloads all three.
type Keeper struct {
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

// NewKeeper reads the folder.
func NewKeeper(dir string, log logr.Logger) (*Keeper, error) {
	k := &Keeper{dir: dir, log: log, files: contents(dir), contests: contest.NewTracker(contest.ConfigurationBackoff)}
	pair, err := readPair(dir)
	if err != nil {
		return nil, err
	}
	if k.cas, err = readCAs(dir); err != nil {
		return nil, err
	}
	if !signs(k.cas, pair) {
		log.Error(nil, "tls.crt has expired or is not signed by ca.crt, so the API server may refuse it", "path", dir)
	}
	k.serve(pair)
	return k, nil
}

// GetCertificate is for tls.Config.
func (k *Keeper) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return k.serving.Load(), nil
}

// Check is a readiness check. It passes once every bundle has had this replica's CA, and then keeps passing.
func (k *Keeper) Check(*http.Request) error {
	if !k.ready.Load() {
		return errors.New("the webhook configurations do not trust this replica's CA yet")
	}
	return nil
}

// Bundle returns the CA bundle that a configuration should have, and records on the configuration
// when that gains a CA. The configuration may be new.
func (k *Keeper) Bundle(config *admissionregistrationv1.MutatingWebhookConfiguration) []byte {
	var bundle []*x509.Certificate
	if len(config.Webhooks) > 0 {
		bundle, _ = cert.ParseCertsPEM(config.Webhooks[0].ClientConfig.CABundle) // A malformed bundle is replaced.
	}
	own, before := k.own(), len(bundle)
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
func (k *Keeper) Run(ctx context.Context, c client.Client) {
	var lastErr string
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		k.reload()
		if err := k.publish(ctx, c); err != nil {
			if k.caChanged = time.Now(); ctx.Err() == nil && !apierrors.IsConflict(err) && err.Error() != lastErr {
				lastErr = err.Error()
				k.log.Error(err, "Could not add the CA to a webhook configuration; retrying")
			}
			return
		}
		lastErr = ""
		if time.Since(k.caChanged) >= propagation {
			k.ready.Store(true)
			if k.next != nil {
				k.serve(k.next)
			}
		}
	}, pollInterval)
}

func (k *Keeper) reload() {
	files := contents(k.dir)
	if files == k.files {
		return
	}
	k.files, k.next = files, nil
	cas, err := readCAs(k.dir)
	if err != nil {
		k.log.Error(err, "Keeping the certificates in use")
		return
	}
	k.mu.Lock()
	if !slices.EqualFunc(k.cas, cas, (*x509.Certificate).Equal) {
		k.cas, k.caChanged = cas, time.Now()
	}
	k.mu.Unlock()

	switch pair, err := readPair(k.dir); {
	case err != nil:
		k.log.Error(err, "Keeping the certificate in use")
	case !signs(k.own(), pair):
		k.log.Error(nil, "Keeping the certificate in use: tls.crt has expired or is not signed by ca.crt")
	default:
		k.next = pair
	}
}

// publish adds this replica's CAs to the configurations that lack one.
func (k *Keeper) publish(ctx context.Context, c client.Client) error {
	var configs admissionregistrationv1.MutatingWebhookConfigurationList
	if err := c.List(ctx, &configs, client.HasLabels{v1alpha1.LabelRing}, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	own := k.own()
	var postponed error
	for _, config := range configs.Items {
		if len(config.Webhooks) == 0 {
			continue
		}
		// Another replica may have just added this replica's CA, so the wait for propagation applies here too.
		if k.caChanged.IsZero() && time.Since(extendedAt(&config)) < retention {
			k.caChanged = time.Now()
		}
		if !slices.ContainsFunc(own, func(ca *x509.Certificate) bool {
			return !bytes.Contains(config.Webhooks[0].ClientConfig.CABundle, encode(ca))
		}) {
			continue
		}
		write := contest.Write{Object: config.Name, Goal: string(encode(own...))}
		if wait, _ := k.contests.Wait(write); wait > 0 {
			postponed = fmt.Errorf("another writer keeps taking it out of %s", config.Name)
			continue
		}
		config := config.DeepCopy()
		bundle := k.Bundle(config)
		for i := range config.Webhooks {
			config.Webhooks[i].ClientConfig.CABundle = bundle
		}
		if err := client.IgnoreNotFound(c.Update(ctx, config)); err != nil {
			return err
		}
		k.contests.Record(write)
		k.caChanged = time.Now()
	}
	return postponed
}

func (k *Keeper) own() []*x509.Certificate {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Concat(k.cas, k.servingCAs)
}

func (k *Keeper) serve(pair *tls.Certificate) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.servingCAs == nil || signs(k.cas, pair) {
		k.servingCAs = k.cas
	}
	k.serving.Store(pair)
	k.next = nil
	k.log.Info("Serving a certificate", "serial", pair.Leaf.SerialNumber.String(), "expires", pair.Leaf.NotAfter)

	lastCA := slices.MaxFunc(k.cas, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	metrics.CertificateExpiry.WithLabelValues("serving").Set(float64(pair.Leaf.NotAfter.Unix()))
	metrics.CertificateExpiry.WithLabelValues("ca").Set(float64(lastCA.NotAfter.Unix()))
}

func encode(cas ...*x509.Certificate) []byte {
	encoded, _ := cert.EncodeCertificates(cas...) // Writing to memory cannot fail.
	return encoded
}
