// Package objects reads and patches the objects of a Ring's resources, uncached. It fetches
// metadata only, unless an expression reads the rest, and writes in the storage version.
package objects

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/managed"
	"github.com/signet-k8s/signet/internal/kube/notfound"
	"github.com/signet-k8s/signet/internal/kube/storage"
	"github.com/signet-k8s/signet/internal/stamp"
)

// FieldManager is the name under which Signet writes.
const FieldManager = "signet"

// Pages of whole objects are smaller, because each object can be over a megabyte.
const (
	metadataPageSize = 500
	bodyPageSize     = 100
)

// pageTimeout turns a page that never comes into an error. The API server gives up on one after a minute.
const pageTimeout = 70 * time.Second

// Client reads and patches objects of any resource.
type Client struct {
	metadata metadata.Interface
	dynamic  dynamic.Interface
	versions *storage.Versions
	mutators mutatorCache
}

// NewClient returns a Client that sends its requests through httpClient.
func NewClient(config *rest.Config, httpClient *http.Client) (*Client, error) {
	metadataClient, err := metadata.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	dynamicClient, err := dynamic.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	versions, err := storage.NewVersions(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &Client{metadata: metadataClient, dynamic: dynamicClient, versions: versions}, nil
}

// Target says where the writes of a resource go.
func (c *Client) Target(ctx context.Context, res *stamp.Resource) (storage.Target, error) {
	return c.versions.Of(ctx, res.GroupVersionResource)
}

// Get reads an object. It returns nil if there is none.
func (c *Client) Get(ctx context.Context, id stamp.ID) (*stamp.Object, error) {
	res, key := id.Resource, id.NamespacedName
	var raw runtime.Object
	var err error
	if res.NeedsBody() {
		raw, err = c.dynamic.Resource(res.GroupVersionResource).Namespace(key.Namespace).
			Get(ctx, key.Name, metav1.GetOptions{})
	} else {
		raw, err = c.metadata.Resource(res.GroupVersionResource).Namespace(key.Namespace).
			Get(ctx, key.Name, metav1.GetOptions{})
	}
	if notfound.Object(err, key.Name) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return Convert(res, raw)
}

// List returns one page of a consistent list. An empty namespace means all.
func (c *Client) List(
	ctx context.Context, res *stamp.Resource, namespace string, opts metav1.ListOptions,
) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	if !res.Namespaced {
		namespace = ""
	}
	if res.NeedsBody() {
		return c.dynamic.Resource(res.GroupVersionResource).Namespace(namespace).List(ctx, opts)
	}
	return c.metadata.Resource(res.GroupVersionResource).Namespace(namespace).List(ctx, opts)
}

// Each calls visit on every object that matches a label selector, a page at a time.
func (c *Client) Each(
	ctx context.Context, res *stamp.Resource, namespace, selector string, visit func(*stamp.Object) error,
) error {
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		page, err := c.List(ctx, res, namespace, opts)
		// A slow visitor can outlast the list's snapshot. The API server then offers a token that continues from the
		// same key at the current version. That is safe, because callers write under an optimistic lock.
		if token := newerContinueToken(err); token != "" {
			opts.Continue = token
			return c.List(ctx, res, namespace, opts)
		}
		return page, err
	})
	pages.PageSize, pages.PageBufferSize = metadataPageSize, 0
	if res.NeedsBody() {
		pages.PageSize = bodyPageSize
	}
	return pages.EachListItemWithAlloc(ctx, metav1.ListOptions{LabelSelector: selector}, func(raw runtime.Object) error {
		obj, err := Convert(res, raw)
		if err != nil {
			return err
		}
		return visit(obj)
	})
}

// EachMetadata is Each without bodies, even where an expression would read them.
func (c *Client) EachMetadata(
	ctx context.Context, res *stamp.Resource, namespace, selector string, visit func(*stamp.Object) error,
) error {
	return c.Each(ctx, &stamp.Resource{Mapping: res.Mapping}, namespace, selector, func(obj *stamp.Object) error {
		obj.Resource = res
		return visit(obj)
	})
}

func newerContinueToken(err error) string {
	if status, ok := err.(apierrors.APIStatus); ok && apierrors.IsResourceExpired(err) {
		return status.Status().Continue
	}
	return ""
}

// Watch watches a resource in all namespaces. Convert reads the events' objects.
func (c *Client) Watch(ctx context.Context, res *stamp.Resource, opts metav1.ListOptions) (watch.Interface, error) {
	if res.NeedsBody() {
		return c.dynamic.Resource(res.GroupVersionResource).Watch(ctx, opts)
	}
	return c.metadata.Resource(res.GroupVersionResource).Watch(ctx, opts)
}

// OtherWriter names who is likely to have undone a write of an object's field. It reads the object again,
// and returns nothing if that fails: a report can do without.
func (c *Client) OtherWriter(ctx context.Context, obj *stamp.Object, field string) string {
	stored, err := c.getMetadata(ctx, obj)
	if err != nil {
		return ""
	}
	return contest.OtherWriter(stored.ManagedFields, FieldManager, field)
}

// Convert makes a stamp.Object of a metadata-only or an unstructured object, sharing its memory.
func Convert(res *stamp.Resource, raw runtime.Object) (*stamp.Object, error) {
	obj := &stamp.Object{Resource: res}
	switch raw := raw.(type) {
	case *metav1.PartialObjectMetadata:
		obj.ObjectMeta = raw.ObjectMeta
	case *unstructured.Unstructured:
		obj.Body = raw.Object
		obj.ObjectMeta = metav1.ObjectMeta{
			Name: raw.GetName(), GenerateName: raw.GetGenerateName(), Namespace: raw.GetNamespace(),
			UID: raw.GetUID(), ResourceVersion: raw.GetResourceVersion(), Generation: raw.GetGeneration(),
			CreationTimestamp: raw.GetCreationTimestamp(), DeletionTimestamp: raw.GetDeletionTimestamp(),
			DeletionGracePeriodSeconds: raw.GetDeletionGracePeriodSeconds(),
			Labels:                     raw.GetLabels(), Annotations: raw.GetAnnotations(),
			Finalizers: raw.GetFinalizers(), OwnerReferences: raw.GetOwnerReferences(),
		}
	default:
		return nil, fmt.Errorf("%s: unexpected %T", res.GroupResource(), raw)
	}
	if res.NamesOwners() && len(obj.OwnerReferences) > 0 {
		obj.UnmanagedOwners = unmanagedOwners(raw.(metav1.Object))
	}
	obj.ManagedFields = nil
	return obj, nil
}

// unmanagedOwners finds none if managedFields have been cleared, because those then show nothing.
func unmanagedOwners(obj metav1.Object) (owners []types.UID) {
	for _, ref := range obj.GetOwnerReferences() {
		// Reading managedFields is slow, so it is left out for a controller and for a reference that has a label.
		if ptr.Deref(ref.Controller, false) ||
			slices.Contains(slices.Collect(maps.Values(obj.GetLabels())), string(ref.UID)) {
			continue
		}
		entries := obj.GetManagedFields()
		if len(entries) > 0 && !slices.ContainsFunc(managed.Owners(entries, managed.Reference(ref)), isOther) {
			owners = append(owners, ref.UID)
		}
	}
	return owners
}

func isOther(manager string) bool { return manager != FieldManager }

// Describe formats an error for a log, an Event or a status. It leaves out the API server's own message, which can
// quote an object's data.
func Describe(err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err.Error()
	}
	text := fmt.Sprintf("the API server answered %d %s", status.ErrStatus.Code, status.ErrStatus.Reason)
	if details := status.ErrStatus.Details; details != nil && len(details.Causes) > 0 && details.Causes[0].Field != "" {
		text += " for " + details.Causes[0].Field
	}
	return strings.Replace(err.Error(), status.Error(), text, 1)
}

// IsRefusal reports whether the API server, a policy or a webhook has turned a write down, so that it would fail again.
func IsRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
