package certs

import (
	"context"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// identity is a serving certificate with a CA of its own.
type identity struct {
	leaf, ca *x509.Certificate
	files    map[string][]byte
}

func newIdentity(t *testing.T) identity {
	t.Helper()
	chain, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	testbed.Must(t, err)
	parsed, err := cert.ParseCertsPEM(chain)
	testbed.Must(t, err)
	return identity{
		parsed[0], parsed[1], map[string][]byte{"tls.crt": encode(parsed[0]), "tls.key": key, "ca.crt": encode(parsed[1])},
	}
}

// write puts the named files in dir, or all of them.
func (id identity) write(t *testing.T, dir string, names ...string) string {
	t.Helper()
	for name, content := range id.files {
		if len(names) == 0 || slices.Contains(names, name) {
			testbed.Must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		}
	}
	return dir
}

func (id identity) watcher(t *testing.T) *Watcher {
	t.Helper()
	w, err := NewWatcher(id.write(t, t.TempDir()), logr.Discard())
	testbed.Must(t, err)
	return w
}

// configuration trusts some CAs. It has no rules, so it is never called.
func configuration(extended time.Time, cas ...*x509.Certificate) *admissionregistrationv1.MutatingWebhookConfiguration {
	return &admissionregistrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{
			Name: "shop", Labels: map[string]string{v1alpha1.LabelRing: "shop"},
			Annotations: map[string]string{annotationExtended: extended.Format(time.RFC3339)},
		},
		Webhooks: []admissionregistrationv1.MutatingWebhook{{
			Name:         "configmaps.signet.dev",
			ClientConfig: admissionregistrationv1.WebhookClientConfig{URL: new("https://localhost"), CABundle: encode(cas...)},
			SideEffects:  new(admissionregistrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
		}},
	}
}

func TestBundle(t *testing.T) {
	t.Parallel()
	own, other := newIdentity(t), newIdentity(t)
	recently, longAgo := time.Now().Add(-retention/2), time.Now().Add(-2*retention)
	for name, test := range map[string]struct {
		config   *admissionregistrationv1.MutatingWebhookConfiguration
		want     []byte
		extended bool
	}{
		"a new configuration gets the replica's CA": {
			&admissionregistrationv1.MutatingWebhookConfiguration{}, encode(own.ca), false,
		},
		"a missing CA joins the others": {configuration(longAgo, other.ca), encode(other.ca, own.ca), true},
		"a lagging replica's CA stays": {
			configuration(recently, other.ca, own.ca), encode(other.ca, own.ca), false,
		},
		"an old CA goes after the retention": {configuration(longAgo, other.ca, own.ca), encode(own.ca), false},
	} {
		got := own.watcher(t).Bundle(test.config)
		if extended := time.Since(extendedAt(test.config)) < retention/4; string(got) != string(test.want) ||
			extended != test.extended {
			t.Errorf("%s: extended is %t, and the bundle is\n%s", name, extended, got)
		}
	}
}

func TestNewWatcherNamesTheMissingFile(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	for missing, present := range map[string][]string{"ca.crt": {"tls.crt", "tls.key"}, "tls.key": {"tls.crt", "ca.crt"}} {
		if _, err := NewWatcher(id.write(t, t.TempDir(), present...), logr.Discard()); err == nil ||
			!strings.Contains(err.Error(), missing+": no such file") {
			t.Errorf("without %s, got %v", missing, err)
		}
	}
}

func TestFilesThatDoNotFitTogetherAreNotTakenUp(t *testing.T) {
	t.Parallel()
	old, next := newIdentity(t), newIdentity(t)
	w := old.watcher(t)
	var logged string
	w.log = funcr.New(func(_, line string) { logged = line }, funcr.Options{})
	for _, step := range []struct{ file, complaint string }{
		{"tls.crt", "does not match"}, {"tls.key", "not signed by ca.crt"},
	} {
		next.write(t, w.dir, step.file)
		w.reload()
		if w.next != nil || !strings.Contains(logged, step.complaint) {
			t.Errorf("after %s, taken up: %t, logged: %s", step.file, w.next != nil, logged)
		}
	}
	next.write(t, w.dir, "ca.crt")
	w.reload()
	if w.next == nil || !w.next.Leaf.Equal(next.leaf) {
		t.Error("the complete set was not taken up")
	}
}

func TestANewCAIsTrustedBeforeItIsUsed(t *testing.T) {
	t.Parallel()
	cluster, err := testbed.Start(t.Context(), testbed.Options{Bare: true})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, cluster.Stop()) })
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	old, next := newIdentity(t), newIdentity(t)
	config := configuration(time.Time{}, old.ca)
	testbed.Must(t, cluster.Client.Create(ctx, config))
	w := old.watcher(t)
	running.Go(func() { w.Run(ctx, cluster.Client) })
	testbed.Eventually(t, func() error { return w.Check(nil) })

	began := time.Now()
	next.write(t, w.dir)
	testbed.Eventually(t, func() error {
		if serving, _ := w.GetCertificate(nil); !serving.Leaf.Equal(next.leaf) {
			return errors.New("the old certificate is served")
		}
		return nil
	})
	testbed.Must(t, cluster.Client.Get(ctx, client.ObjectKeyFromObject(config), config))
	if bundle, took := config.Webhooks[0].ClientConfig.CABundle,
		time.Since(began); string(bundle) != string(encode(old.ca, next.ca)) || took < propagation {
		t.Errorf("the new certificate was served after %s, with this bundle:\n%s", took, bundle)
	}

	// It finds its CA in the bundle, but cannot tell that every API server has seen it there.
	late := next.watcher(t)
	began = time.Now()
	running.Go(func() { late.Run(ctx, cluster.Client) })
	testbed.Eventually(t, func() error { return late.Check(nil) })
	if took := time.Since(began); took < propagation {
		t.Errorf("a replica that started during the rotation was ready after %s", took)
	}
}
