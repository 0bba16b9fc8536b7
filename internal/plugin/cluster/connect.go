package cluster

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/objects"
)

// Connect reads a cluster's discovery. An empty serverNamespace is looked up when it is first needed.
func Connect(ctx context.Context, config *rest.Config, serverNamespace string) (*Cluster, error) {
	c := &Cluster{Host: config.Host}
	config = rest.CopyConfig(config)
	// The commands limit their concurrent requests, so they need no client-side rate limit.
	config.QPS = -1
	// Listing every resource would otherwise warn of each deprecated one.
	config.WarningHandler = rest.NoWarnings{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return clockTransport{c, next} })
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	c.Objects, err = objects.NewClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	c.Client, err = newClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	c.configuredNamespace = sync.OnceValue(func() string {
		if serverNamespace != "" {
			return serverNamespace
		}
		return c.namespaceInWebhooks(ctx)
	})
	c.ServerNamespace = sync.OnceValue(func() string {
		if namespace := c.configuredNamespace(); namespace != "" {
			return namespace
		}
		leader, _ := c.Leader(ctx) // After an error, its namespace is empty.
		return cmp.Or(leader.Namespace, DefaultServerNamespace)
	})
	return c, c.Rediscover(ctx)
}

func newClient(config *rest.Config, httpClient *http.Client) (client.WithWatch, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(v1alpha1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme),
		admissionregistrationv1.AddToScheme(scheme), corev1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(v1alpha1.GroupVersion.WithKind("Ring"), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Event"), meta.RESTScopeNamespace)
	mapper.Add(coordinationv1.SchemeGroupVersion.WithKind("Lease"), meta.RESTScopeNamespace)
	mapper.Add(admissionregistrationv1.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration"), meta.RESTScopeRoot)
	return client.NewWithWatch(config, client.Options{Scheme: scheme, Mapper: mapper, HTTPClient: httpClient})
}

// clockTransport sets a Cluster's clock by the Date header of each response.
type clockTransport struct {
	cluster *Cluster
	next    http.RoundTripper
}

func (t clockTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			t.cluster.clockOffset.Store(int64(time.Until(date)))
		}
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport, to cancel a request.
func (t clockTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (c *Cluster) namespaceInWebhooks(ctx context.Context) string {
	configs, _ := c.WebhookConfigurations(ctx) // After an error, the leader's Lease can still give the namespace.
	for _, config := range configs {
		for _, hook := range config.Webhooks {
			if namespace := serverNamespaceOf(hook); namespace != "" {
				return namespace
			}
		}
	}
	return ""
}

// serverNamespaceOf returns the namespace of a webhook's Service. With a URL, it finds the selector term that
// excludes two system namespaces and the server's. It searches backwards, as the Ring's own terms come first.
func serverNamespaceOf(hook admissionregistrationv1.MutatingWebhook) string {
	if hook.ClientConfig.Service != nil {
		return hook.ClientConfig.Service.Namespace
	}
	if hook.NamespaceSelector == nil {
		return ""
	}
	for _, term := range slices.Backward(hook.NamespaceSelector.MatchExpressions) {
		if term.Key == corev1.LabelMetadataName && len(term.Values) == 3 &&
			term.Values[0] == metav1.NamespaceSystem && term.Values[1] == corev1.NamespaceNodeLease {
			return term.Values[2]
		}
	}
	return ""
}
