// Package storage finds the version in which a resource's objects are stored. The API server prunes an object by
// the schema of a request's version, so a patch in any other version can erase fields that it does not mention.
package storage

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
)

const (
	// maxAge is short because an upgrade of a CRD can change its storage version at any time, and sends no event here.
	maxAge      = time.Second
	readTimeout = 10 * time.Second
)

// Target is where the writes of a resource go.
type Target struct {
	schema.GroupVersionResource
	// LacksStatus is set if that version is known to have no status subresource.
	LacksStatus bool
	// Lossy is set if the storage version is not served, so that any write can erase the fields that only it has.
	Lossy bool
}

// Versions finds Targets. It is safe for concurrent use.
type Versions struct {
	client rest.Interface
	known  syncmap.Map[schema.GroupVersionResource, reading]
	reads  singleflight.Group
}

type reading struct {
	target Target
	at     time.Time
}

// NewVersions returns Versions that read discovery through httpClient.
func NewVersions(config *rest.Config, httpClient *http.Client) (*Versions, error) {
	client, err := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &Versions{client: client.RESTClient()}, nil
}

// builtIns has only the built-in kinds. client-go's global scheme will not do, because programs add their own kinds to
// it.
var builtIns = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	return scheme
})

// Of returns the Target of a resource, given any version of it. While discovery fails, the last answer stands.
func (v *Versions) Of(ctx context.Context, resource schema.GroupVersionResource) (Target, error) {
	if builtIns().IsGroupRegistered(resource.Group) {
		return Target{GroupVersionResource: resource}, nil // Kubernetes converts its own kinds without loss.
	}
	if known := v.known.Get(resource); time.Since(known.at) < maxAge {
		return known.target, nil
	}
	done := v.reads.DoChan(resource.String(), func() (any, error) {
		return nil, v.refresh(context.WithoutCancel(ctx), resource)
	})
	select {
	case <-ctx.Done():
		return Target{}, ctx.Err()
	case result := <-done:
		return v.known.Get(resource).target, result.Err
	}
}

func (v *Versions) refresh(ctx context.Context, resource schema.GroupVersionResource) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	target, err := v.find(ctx, resource)
	if err != nil {
		last := v.known.Get(resource)
		if last.at.IsZero() {
			// The cause is not wrapped, or a caller could take its status for an answer about an object.
			return fmt.Errorf("finding the storage version of %s: %s", resource.GroupResource(), err.Error())
		}
		target = last.target
	}
	v.known.Set(resource, reading{target, time.Now()})
	return nil
}

// find reads legacy discovery, which alone has the storageVersionHash. It needs no right on the CRD.
func (v *Versions) find(ctx context.Context, resource schema.GroupVersionResource) (Target, error) {
	target, isStored, err := v.inspect(ctx, resource)
	if isStored || err != nil {
		return target, err
	}
	var group metav1.APIGroup
	if err := v.client.Get().AbsPath("/apis", resource.Group).Do(ctx).Into(&group); err != nil &&
		!apierrors.IsNotFound(err) {
		return target, err
	}
	for _, version := range group.Versions {
		if version.Version == resource.Version {
			continue
		}
		if other, isStored, err := v.inspect(ctx, resource.GroupResource().WithVersion(version.Version)); isStored ||
			err != nil {
			return other, err
		}
	}
	return target, nil
}

// inspect reports whether one version of a resource is served and is the stored one.
func (v *Versions) inspect(
	ctx context.Context, resource schema.GroupVersionResource,
) (target Target, isStored bool, err error) {
	target.GroupVersionResource = resource
	var list metav1.APIResourceList
	if err := v.client.Get().AbsPath("/apis", resource.Group, resource.Version).Do(ctx).Into(&list); err != nil &&
		!apierrors.IsNotFound(err) {
		return target, false, err
	}
	index := func(name string) int {
		return slices.IndexFunc(list.APIResources, func(served metav1.APIResource) bool { return served.Name == name })
	}
	at := index(resource.Resource)
	if at < 0 {
		return target, false, nil
	}
	// A CRD has no hash while its storage version is not served. An aggregated API may have none at all, and no schemas to
	// prune by either. Discovery tells the two apart only by the verbs, which all API servers sort except that of CRDs.
	served := list.APIResources[at]
	isAggregated := served.StorageVersionHash == "" && slices.IsSorted(served.Verbs)
	isStored = isAggregated || served.StorageVersionHash == hash(resource.GroupVersion().WithKind(served.Kind))
	target.LacksStatus, target.Lossy = index(resource.Resource+"/status") < 0, !isStored
	return target, isStored, nil
}

// hash is the storageVersionHash that the API server gives a resource which is stored as that kind.
func hash(kind schema.GroupVersionKind) string {
	sum := sha256.Sum256([]byte(kind.Group + "/" + kind.Version + "/" + kind.Kind))
	return base64.StdEncoding.EncodeToString(sum[:8])
}
