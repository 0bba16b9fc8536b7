package shardtest

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-logr/logr"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/config/crd"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/backfill"
	ringcontroller "github.com/signet-k8s/signet/internal/reconcile/ring"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/webhook"
	"github.com/signet-k8s/signet/internal/webhook/certs"
)

const (
	// serverUser is not the test's user, because the webhook lets the server's own updates pass unchanged.
	serverUser      = "signet-shardtest"
	serverNamespace = "signet-system"
)

// server is the Signet server for one Ring, without its coordinator.
type server struct {
	ring    *v1alpha1.Ring
	mgr     manager.Manager
	client  client.Client // uncached
	objects *objects.Client

	// start sets these.
	rings   *ringcache.Cache
	webhook *httptest.Server
	process *process
}

// installing keeps parallel tests from creating the CRD twice.
var installing sync.Mutex

func installCRD(config *rest.Config) error {
	installing.Lock()
	defer installing.Unlock()
	definition := &apiextensionsv1.CustomResourceDefinition{}
	err := yaml.Unmarshal(crd.Rings, definition)
	if err == nil {
		_, err = envtest.InstallCRDs(config, envtest.CRDInstallOptions{
			CRDs: []*apiextensionsv1.CustomResourceDefinition{definition}, MaxTime: waitTimeout,
		})
	}
	return err
}

// newServer creates the Ring, and leaves the stored version in ring.
func newServer(ctx context.Context, admin *rest.Config, ring *v1alpha1.Ring) (_ *server, err error) {
	if err := installCRD(admin); err != nil {
		return nil, fmt.Errorf("installing the Ring CRD: %w", err)
	}
	config, opts := rest.CopyConfig(admin), managerOptions()
	config.QPS, config.Impersonate = -1, rest.ImpersonationConfig{UserName: serverUser, Groups: []string{"system:masters"}}
	opts.Scheme, opts.Logger = runtime.NewScheme(), log.Log.WithName("signet")
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, v1alpha1.AddToScheme)
	if err := builder.AddToScheme(opts.Scheme); err != nil {
		return nil, err
	}
	// The server must not see another test's Ring, or take that Ring's webhook for one that was left behind.
	opts.Cache.ByObject = map[client.Object]cache.ByObject{
		&v1alpha1.Ring{}: {Field: fields.OneTermEqualSelector(metav1.ObjectNameField, ring.Name)},
		&admissionregistrationv1.MutatingWebhookConfiguration{}: {
			Label: labels.SelectorFromSet(labels.Set{v1alpha1.LabelRing: ring.Name}),
		},
	}
	s := &server{ring: ring}
	s.mgr, err = manager.New(config, opts)
	if err != nil {
		return nil, err
	}
	s.client, err = client.New(config, client.Options{
		Scheme: opts.Scheme, Mapper: s.mgr.GetRESTMapper(), HTTPClient: s.mgr.GetHTTPClient(),
	})
	if err != nil {
		return nil, err
	}
	s.objects, err = objects.NewClient(config, s.mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	if err := s.client.Create(ctx,
		&corev1.Namespace{
			ObjectMeta: metav1.ObjectMeta{Name: ring.Spec.Members.Namespace},
		}); client.IgnoreAlreadyExists(err) != nil {
		return nil, fmt.Errorf("creating the members' namespace: %w", err)
	}
	if err := s.client.Create(ctx, ring); apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("a Ring named %s exists: close the one of an earlier test, or give this one another name",
			ring.Name)
	} else if err != nil {
		return nil, fmt.Errorf("creating the Ring: %w", err)
	}
	return s, nil
}

// start returns once the API server calls the webhook, and the objects that exist are stamped.
func (s *server) start(ctx context.Context) error {
	discoveryClient, err := discovery.NewDiscoveryClientForConfigAndClient(s.mgr.GetConfig(), s.mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	s.rings, err = ringcache.Setup(s.mgr, discoveryClient, serverNamespace, ringcache.NewUnserved())
	if err != nil {
		return err
	}
	s.webhook = httptest.NewTLSServer(&webhook.Handler{
		Rings: s.rings, Get: s.objects.Get, Stamp: s.objects.Stamp, Reviews: s.client, Log: s.mgr.GetLogger(),
	})
	certWatcher, err := watcherOf(s.webhook)
	if err != nil {
		return fmt.Errorf("reading the webhook's certificate: %w", err)
	}
	configurations := contest.NewTracker(contest.ConfigurationBackoff)
	if err := errors.Join(
		ringcontroller.Setup(s.mgr, s.rings, s.objects, certWatcher, webhook.Endpoint{
			URL: s.webhook.URL, User: serverUser,
		}, configurations),
		backfill.Setup(ctx, s.mgr, s.rings, s.objects, backfill.Options{
			RelistInterval: 10 * time.Minute, Namespace: serverNamespace, Configurations: configurations,
		}),
	); err != nil {
		return err
	}
	s.process = startProcess("the webhook's manager", s.mgr)
	return await(ctx, s.checkStamping)
}

// watcherOf returns a Watcher that publishes a test server's certificate, which is its own CA.
func watcherOf(server *httptest.Server) (*certs.Watcher, error) {
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "shardtest-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir) // A Watcher that is not run reads its files only once.
	certificate := &pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}
	for name, block := range map[string]*pem.Block{
		"ca.crt": certificate, "tls.crt": certificate, "tls.key": {Type: "PRIVATE KEY", Bytes: key},
	} {
		if err := os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600); err != nil {
			return nil, err
		}
	}
	return certs.NewWatcher(dir, logr.Discard())
}

func (s *server) checkStamping(ctx context.Context) error {
	if err := s.process.checkRunning(); err != nil {
		return err
	}
	ring := &v1alpha1.Ring{}
	if err := s.client.Get(ctx, client.ObjectKeyFromObject(s.ring), ring); err != nil {
		return err
	}
	for _, conditionType := range []string{
		v1alpha1.ConditionReady, v1alpha1.ConditionReachable, v1alpha1.ConditionBackfilled,
	} {
		condition := ringstatus.Current(ring, conditionType)
		if condition == nil {
			return fmt.Errorf("the Ring has no condition %s yet", conditionType)
		}
		err := fmt.Errorf("the Ring has %s=%s: %s", conditionType, condition.Status, condition.Message)
		if condition.Reason == v1alpha1.ReasonInvalidSpec || condition.Reason == v1alpha1.ReasonResourceNotFound {
			return permanent{err}
		} else if condition.Status != metav1.ConditionTrue {
			return err
		}
	}
	return nil
}

// close does at once what the server does for a deleted Ring. The server would wait some seconds for
// other API servers to drop the webhook, and envtest has none.
func (s *server) close(ctx context.Context) error {
	var errs []error
	if s.process != nil {
		errs = append(errs, s.process.stop(ctx))
	}
	if s.webhook != nil {
		defer s.webhook.Close()
	}
	ring, ofRing := s.ring.DeepCopy(), client.MatchingLabels{v1alpha1.LabelRing: s.ring.Name}
	return errors.Join(append(errs,
		s.client.DeleteAllOf(ctx, &admissionregistrationv1.MutatingWebhookConfiguration{}, ofRing),
		await(ctx, s.unstamp),
		s.client.DeleteAllOf(ctx, &coordinationv1.Lease{}, client.InNamespace(ring.Spec.Members.Namespace), ofRing),
		client.IgnoreNotFound(s.client.Patch(ctx, ring,
			client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))),
		client.IgnoreNotFound(s.client.Delete(ctx, ring)),
	)...)
}
