// Package cluster reads Rings, Leases and objects from a cluster, which need not have Signet or its CRD.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/ring/discover"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
)

// DefaultServerNamespace is where the shipped manifests put the server.
const DefaultServerNamespace = "signet-system"

// ErrNoCRD means that the cluster does not serve Rings.
//
//nolint:staticcheck // Signet is a proper noun.
var ErrNoCRD = errors.New("Signet is not installed in this cluster: it has no rings.signet.dev. " +
	"Check --context, or preview a Ring with kubectl signet plan")

// ErrNoRing means that the Ring that was asked for by name does not exist.
var ErrNoRing = errors.New("there is no Ring")

// Cluster is a connection to an API server.
type Cluster struct {
	Host    string
	Catalog *discover.Catalog
	Objects *objects.Client
	// Client knows only Rings, Leases and webhook configurations.
	Client client.WithWatch
	// ServerNamespace returns the namespace of Signet's server, which is never in a Ring's scope.
	ServerNamespace func() string

	// clockOffset is how far the API server's clock is ahead of this machine's, in nanoseconds.
	clockOffset atomic.Int64
	discovery   discovery.DiscoveryInterface
	// configuredNamespace returns the server's namespace from the flag or else from its webhooks, or "".
	configuredNamespace func() string
}

// Now returns the API server's time, which is closer to the members' clocks than a laptop's is. It
// comes from the Date header, which has whole seconds, so it runs up to a second slow.
func (c *Cluster) Now() time.Time { return time.Now().Add(time.Duration(c.clockOffset.Load())) }

// Rediscover reads the Catalog anew. It returns as soon as ctx ends, even if the request is stuck in a
// credential plugin, which client-go runs without a context.
func (c *Cluster) Rediscover(ctx context.Context) error {
	var catalog *discover.Catalog
	done := make(chan error, 1)
	go func() {
		var err error
		catalog, err = discover.Read(c.discovery)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-done:
		if err == nil {
			c.Catalog = catalog
		}
		return err
	}
}

// FindType looks up a resource type in any spelling that kubectl takes.
func (c *Cluster) FindType(typeName string) (stamp.Mapping, error) {
	mapping, ok := c.Catalog.Find(typeName)
	if !ok {
		return mapping, fmt.Errorf("the cluster has no resource type %q. See kubectl api-resources", typeName)
	}
	return mapping, nil
}

// FindObject reads a whole object that a user has named. It fails if there is none.
func (c *Cluster) FindObject(ctx context.Context, typeName string, key types.NamespacedName) (*stamp.Object, error) {
	mapping, err := c.FindType(typeName)
	if err != nil {
		return nil, err
	}
	obj, err := c.Objects.GetUntrimmed(ctx, (&stamp.Resource{Mapping: mapping}).ID(key.Namespace, key.Name))
	switch {
	case err != nil || obj != nil:
		return obj, err
	case mapping.Namespaced:
		return nil, fmt.Errorf("%s %q not found in namespace %s. Check the name, -n and --context", mapping.GroupResource(),
			key.Name, key.Namespace)
	default:
		return nil, fmt.Errorf("%s %q not found. Check the name and --context", mapping.GroupResource(), key.Name)
	}
}

// Rings returns every Ring, sorted by name. It fails with ErrNoCRD if the cluster has no such resource.
func (c *Cluster) Rings(ctx context.Context) ([]v1alpha1.Ring, error) {
	// Discovery is checked first, because a user with few rights gets Forbidden even if the CRD is missing.
	if _, served := c.Catalog.Find("rings." + v1alpha1.Domain); !served &&
		!slices.Contains(c.Catalog.FailedGroups(), v1alpha1.Domain) {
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

// RingOrAll returns the Ring of that name, or every Ring if the name is empty. It fails with ErrNoRing
// or ErrNoCRD if the named Ring does not exist.
func (c *Cluster) RingOrAll(ctx context.Context, name string) ([]v1alpha1.Ring, error) {
	if name == "" {
		return c.Rings(ctx)
	}
	var ring v1alpha1.Ring
	err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &ring)
	if err == nil {
		return []v1alpha1.Ring{ring}, nil
	}
	others, listErr := c.Rings(ctx)
	switch {
	case errors.Is(listErr, ErrNoCRD):
		return nil, listErr
	case !apierrors.IsNotFound(err):
		return nil, fmt.Errorf("reading Ring %s: %w", name, err)
	case len(others) == 0:
		return nil, fmt.Errorf("%w %q. See kubectl get rings", ErrNoRing, name)
	}
	var names []string
	for _, other := range others {
		names = append(names, other.Name)
	}
	return nil, fmt.Errorf("%w %q. The Rings are: %s", ErrNoRing, name, text.Enumerate(names, 10))
}

// Stamper compiles a stored Ring as the server does.
func (c *Cluster) Stamper(ring *v1alpha1.Ring) (stamp.Stamper, field.ErrorList) {
	rules, problems := stamp.Compile(ring, c.ServerNamespace(), c.Catalog.Resolve)
	return stamp.Stamper{Rules: rules, Shards: rules.Shards(&ring.Status)}, problems
}

// WebhookConfigurations returns the configurations that the server has written for Rings.
func (c *Cluster) WebhookConfigurations(
	ctx context.Context,
) ([]admissionregistrationv1.MutatingWebhookConfiguration, error) {
	var configs admissionregistrationv1.MutatingWebhookConfigurationList
	err := c.Client.List(ctx, &configs, client.HasLabels{v1alpha1.LabelRing})
	return configs.Items, err
}

var namespaces = &stamp.Resource{
	Mapping: stamp.Mapping{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("namespaces"), Kind: "Namespace"},
}

// Source lists a cluster's objects. It implements scan.Source.
type Source struct {
	cluster   *Cluster
	namespace string
}

// Source returns the objects in one namespace, or in all if it is empty, and the cluster-scoped ones.
func (c *Cluster) Source(namespace string) Source { return Source{c, namespace} }

// Each visits the objects of a resource, a page at a time.
func (s Source) Each(ctx context.Context, res *stamp.Resource, visit func(*stamp.Object) error) error {
	if err := s.cluster.Objects.Each(ctx, res, s.namespace, "", visit); err != nil {
		return fmt.Errorf("listing %s: %w", res.GroupResource(), err)
	}
	return nil
}

// NamespaceLabels returns a look-up of namespaces' labels.
func (s Source) NamespaceLabels(
	ctx context.Context, _ *metav1.LabelSelector,
) (func(name string) map[string]string, error) {
	labels := map[string]map[string]string{}
	lookUp := func(name string) map[string]string { return labels[name] }
	if s.namespace == "" {
		return lookUp, s.Each(ctx, namespaces, func(namespace *stamp.Object) error {
			labels[namespace.Name] = namespace.Labels
			return nil
		})
	}
	namespace, err := s.cluster.Objects.Get(ctx, namespaces.ID("", s.namespace))
	if err != nil {
		return nil, fmt.Errorf("reading namespace %s: %w", s.namespace, err)
	}
	if namespace == nil {
		return nil, fmt.Errorf("there is no namespace %q", s.namespace)
	}
	labels[s.namespace] = namespace.Labels
	return lookUp, nil
}
