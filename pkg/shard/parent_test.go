package shard

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func TestAManagersOptionsMustBePassed(t *testing.T) {
	selector := labels.Set{"a": "b"}.AsSelector()
	for name, opts := range map[string]manager.Options{
		"none":              {},
		"cache: namespaces": {Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{"a": {}}}},
		"cache: by object": {
			Cache: cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.Service{}: {Label: selector}}},
		},
		"cache: labels": {Cache: cache.Options{DefaultLabelSelector: selector}},
		"cache: fields": {
			Cache: cache.Options{DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", "a")},
		},
		"cache: transform":        {Cache: cache.Options{DefaultTransform: cache.TransformStripManagedFields()}},
		"cache: resync":           {Cache: cache.Options{SyncPeriod: new(time.Hour)}},
		"cache: no copies":        {Cache: cache.Options{DefaultUnsafeDisableDeepCopy: new(true)}},
		"cache: no new informers": {Cache: cache.Options{ReaderFailOnMissingInformer: true}},
		"cache: constructor": {NewCache: func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
			opts.DefaultLabelSelector = selector
			return cache.New(config, opts)
		}},
		"client: uncached kinds": {
			Client: client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}}},
		},
		"client: unstructured": {Client: client.Options{Cache: &client.CacheOptions{Unstructured: true}}},
		"client: dry run":      {Client: client.Options{DryRun: new(true)}},
		"client: field owner":  {Client: client.Options{FieldOwner: "operator"}},
		"client: constructor": {NewClient: func(config *rest.Config, opts client.Options) (client.Client, error) {
			c, err := client.New(config, opts)
			return client.NewNamespacedClient(c, "a"), err
		}},
	} {
		opts.Metrics = metricsserver.Options{BindAddress: "0"}
		opts.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) {
			return testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme), nil
		}
		mgr, err := manager.New(&rest.Config{Host: "127.0.0.1:1"}, opts)
		if err != nil {
			t.Fatal(err)
		}
		want := "<nil>"
		if part, _, isSet := strings.Cut(name, ":"); isSet {
			want = "the manager's " + part + " has options"
		}
		if _, err := Join(mgr, Options{Ring: "r"}); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s, not passed: got %v, want %s", name, err, want)
		}
		if _, err := Join(mgr, Options{
			Ring: "r", Cache: opts.Cache, NewCache: opts.NewCache, Client: opts.Client, NewClient: opts.NewClient,
		}); err != nil {
			t.Errorf("%s, passed: %v", name, err)
		}
	}
}
