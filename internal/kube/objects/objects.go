// Package objects reads and patches the objects of a Ring's resources, uncached. It fetches
// metadata only, unless an expression reads the rest, keeps only what stamping reads, and writes in the storage
// version.
package objects

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/notfound"
	"github.com/signet-k8s/signet/internal/kube/pages"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/kube/storage"
	"github.com/signet-k8s/signet/internal/stamp"
)

// FieldManager is the name under which Signet writes.
const FieldManager = "signet"

// Client reads and patches objects of any resource.
type Client struct {
	// OnPage, if set, is called as a list begins, and with each of its pages. Lists may call it concurrently.
	OnPage func(ListProgress)

	metadata metadata.Interface
	dynamic  dynamic.Interface
	// json reads whole objects without decoding them, and bodyReads limits the reads of each resource.
	json      rest.Interface
	bodyReads syncmap.Map[schema.GroupResource, *semaphore.Weighted]
	versions  *storage.Versions
	mutators  mutatorCache
}

// NewClient returns a Client that sends its requests through httpClient.
func NewClient(config *rest.Config, httpClient *http.Client) (*Client, error) {
	httpClient = request.WrapClient(httpClient, pages.Transport)
	jsonClient, err := newJSONClient(config, httpClient)
	if err != nil {
		return nil, err
	}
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
	return &Client{metadata: metadataClient, dynamic: dynamicClient, json: jsonClient, versions: versions}, nil
}

// Target says where the writes of a resource go.
func (c *Client) Target(ctx context.Context, res *stamp.Resource) (storage.Target, error) {
	return c.versions.Of(ctx, res.GroupVersionResource)
}

// Get reads an object. It returns nil if there is none.
func (c *Client) Get(ctx context.Context, id stamp.ID) (*stamp.Object, error) {
	var raw runtime.Object
	var err error
	if id.Resource.NeedsBody() {
		raw, err = c.getBody(ctx, id)
	} else {
		raw, err = c.metadata.Resource(id.Resource.GroupVersionResource).Namespace(id.Namespace).
			Get(ctx, id.Name, metav1.GetOptions{})
	}
	if notfound.Object(err, id.Name) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return Convert(id.Resource, raw)
}

// GetUntrimmed is Get with every annotation and the whole body, decoded.
func (c *Client) GetUntrimmed(ctx context.Context, id stamp.ID) (*stamp.Object, error) {
	json, err := send(ctx, inJSON(c.json.Get(), id.Resource.GroupVersionResource, id.Namespace).Name(id.Name))
	if err != nil {
		return nil, notfound.Ignore(err, id.Name)
	}
	m, err := metadataOf(json)
	if err != nil {
		return nil, err
	}
	obj := &stamp.Object{Resource: id.Resource, ObjectMeta: m}
	obj.ManagedFields = nil
	return obj, utiljson.Unmarshal(json, &obj.Body)
}

// Watch watches a resource in all namespaces. Convert reads the events' objects.
func (c *Client) Watch(ctx context.Context, res *stamp.Resource, opts metav1.ListOptions) (watch.Interface, error) {
	if res.NeedsBody() {
		return c.watchBodies(ctx, res, opts)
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
