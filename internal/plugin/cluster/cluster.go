// Package cluster is the plugin's view of a cluster, which need not have Signet or its CRD.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/discover"
	"github.com/signet-k8s/signet/internal/objects"
	"github.com/signet-k8s/signet/internal/plugin/text"
	"github.com/signet-k8s/signet/internal/stamp"
)

// DefaultServerNamespace is where the shipped manifests put the server.
const DefaultServerNamespace = "signet-system"

// ErrNoCRD means that the cluster does not serve Rings.
var ErrNoCRD = errors.New("Signet is not installed in this cluster: it has no rings.signet.dev. " + //nolint:staticcheck // A name.
	"Check --context, or preview a Ring with kubectl signet plan")

// Cluster is a connection to an API server.
type Cluster struct {
	Host    string
	Catalog *discover.Catalog
	Objects *objects.Client
	// Client is for Rings, Leases and webhook configurations.
	Client client.WithWatch
	// ServerNamespace returns the namespace of Signet's server, which is never in a Ring's scope.
	ServerNamespace func() string

	clock     *clock
	discovery discovery.DiscoveryInterface
	// statedNamespace is the server's namespace by the user's word or its webhooks; empty without either.
	statedNamespace func() string
}

// Connect reads a cluster's discovery. An empty serverNamespace is looked up when it is first needed.
func Connect(ctx context.Context, config *rest.Config, serverNamespace string) (*Cluster, error) {
	c := &Cluster{Host: config.Host, clock: &clock{}}
	config = rest.CopyConfig(config)
	// The commands bound how many requests they have open, which paces them by the server's speed.
	config.QPS = -1
	// Listing every resource would otherwise warn of each deprecated one.
	config.WarningHandler = rest.NoWarnings{}
	config.Wrap(c.clock.watch)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	if c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	if c.Objects, err = objects.NewClient(config, httpClient); err != nil {
		return nil, err
	}
	if c.Client, err = newClient(config, httpClient); err != nil {
		return nil, err
	}
	c.statedNamespace = sync.OnceValue(func() string {
		if serverNamespace != "" {
			return serverNamespace
		}
		return c.namespaceInWebhooks(ctx)
	})
	c.ServerNamespace = sync.OnceValue(func() string { return c.findServerNamespace(ctx) })
	return c, c.Rediscover(ctx)
}

func newClient(config *rest.Config, httpClient *http.Client) (client.WithWatch, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(v1alpha1.AddToScheme, coordinationv1.AddToScheme, admissionregistrationv1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(v1alpha1.GroupVersion.WithKind("Ring"), meta.RESTScopeRoot)
	mapper.Add(coordinationv1.SchemeGroupVersion.WithKind("Lease"), meta.RESTScopeNamespace)
	mapper.Add(admissionregistrationv1.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration"), meta.RESTScopeRoot)
	return client.NewWithWatch(config, client.Options{Scheme: scheme, Mapper: mapper, HTTPClient: httpClient})
}

// Now returns the API server's time, to within a second.
func (c *Cluster) Now() time.Time { return c.clock.now() }

// Rediscover reads the Catalog anew.
func (c *Cluster) Rediscover(ctx context.Context) error {
	type result struct {
		catalog *discover.Catalog
		err     error
	}
	// Discovery takes no context, and Ctrl-C should not have to wait for a cluster that is silent.
	done := make(chan result, 1)
	go func() {
		catalog, err := discover.Read(c.discovery)
		done <- result{catalog, err}
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case r := <-done:
		if r.err == nil {
			c.Catalog = r.catalog
		}
		return r.err
	}
}

// Rings returns every Ring, by name. It fails with ErrNoCRD if the cluster has no such resource.
func (c *Cluster) Rings(ctx context.Context) ([]v1alpha1.Ring, error) {
	// Without the CRD, a user with few rights would be told "forbidden" rather than "not found".
	if _, served := c.Catalog.Find("rings." + v1alpha1.Domain); !served && !slices.Contains(c.Catalog.FailedGroups(), v1alpha1.Domain) {
		return nil, ErrNoCRD
	}
	var rings v1alpha1.RingList
	if err := c.Client.List(ctx, &rings); apierrors.IsNotFound(err) {
		return nil, ErrNoCRD
	} else if err != nil {
		return nil, fmt.Errorf("listing Rings: %w", err)
	}
	return rings.Items, nil
}

// NoRingError means that there is no Ring of some name.
type NoRingError struct {
	name   string
	others []string
}

func (e *NoRingError) Error() string {
	if len(e.others) == 0 {
		return fmt.Sprintf("there is no Ring %q. See kubectl get rings", e.name)
	}
	return fmt.Sprintf("there is no Ring %q. The Rings are: %s", e.name, text.Enumerate(e.others, 10))
}

// Ring returns one Ring. It fails with a NoRingError or ErrNoCRD if there is none.
func (c *Cluster) Ring(ctx context.Context, name string) (*v1alpha1.Ring, error) {
	ring := &v1alpha1.Ring{}
	err := c.Client.Get(ctx, client.ObjectKey{Name: name}, ring)
	if err == nil {
		return ring, nil
	}
	rings, listErr := c.Rings(ctx)
	if errors.Is(listErr, ErrNoCRD) {
		return nil, listErr
	}
	if !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reading Ring %s: %w", name, err)
	}
	missing := &NoRingError{name: name}
	for _, other := range rings {
		missing.others = append(missing.others, other.Name)
	}
	return nil, missing
}

// RingOrAll returns the Ring of that name, or every Ring if the name is empty.
func (c *Cluster) RingOrAll(ctx context.Context, name string) ([]v1alpha1.Ring, error) {
	if name == "" {
		return c.Rings(ctx)
	}
	ring, err := c.Ring(ctx, name)
	if err != nil {
		return nil, err
	}
	return []v1alpha1.Ring{*ring}, nil
}

// Stamper compiles a stored Ring as the server does.
func (c *Cluster) Stamper(ring *v1alpha1.Ring) (stamp.Stamper, field.ErrorList) {
	rules, problems := stamp.Compile(ring, c.ServerNamespace(), c.Catalog.Resolve)
	return stamp.Stamper{Rules: rules, Shards: rules.Shards(&ring.Status)}, problems
}
