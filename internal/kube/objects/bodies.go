package objects

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/signet-k8s/signet/internal/stamp"
)

// bodyReadsAtOnce limits the whole objects of one resource that Get has in transit. Any number of small admission
// requests can each ask for a large owner.
const bodyReadsAtOnce = 16

// newJSONClient returns a client for whole objects. The dynamic client would decode all of each.
func newJSONClient(config *rest.Config, httpClient *http.Client) (rest.Interface, error) {
	config = rest.CopyConfig(config)
	config.GroupVersion, config.NegotiatedSerializer = &metav1.Unversioned, scheme.Codecs.WithoutConversion()
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	return rest.RESTClientForConfigAndClient(config, httpClient)
}

// inJSON points a request at a resource. An empty namespace means all, or none.
func inJSON(request *rest.Request, res schema.GroupVersionResource, namespace string) *rest.Request {
	prefix := "/apis/" + res.Group
	if res.Group == "" {
		prefix = "/api"
	}
	return request.AbsPath(prefix, res.Version).NamespaceIfScoped(namespace, namespace != "").Resource(res.Resource)
}

// send returns a request's response, or the API server's own error.
func send(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := request.Do(ctx)
	body, _ := result.Raw() // Its error lacks the details that the next one has.
	return body, result.Error()
}

func (c *Client) getBody(ctx context.Context, id stamp.ID) (*trimmed, error) {
	var reads *semaphore.Weighted
	c.bodyReads.Update(id.Resource.GroupResource(), func(known *semaphore.Weighted) *semaphore.Weighted {
		reads = cmp.Or(known, semaphore.NewWeighted(bodyReadsAtOnce))
		return reads
	})
	if err := reads.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer reads.Release(1)
	body, err := send(ctx, inJSON(c.json.Get(), id.Resource.GroupVersionResource, id.Namespace).Name(id.Name))
	if err != nil {
		return nil, err
	}
	return trimJSON(id.Resource, body)
}

// whole reads the JSON of an object, in the version in which it is written. It fails with a conflict if the object
// changed since it was read.
func (c *Client) whole(ctx context.Context, obj *stamp.Object) (string, error) {
	target, err := c.Target(ctx, obj.Resource)
	if err != nil {
		return "", err
	}
	body, err := send(ctx, inJSON(c.json.Get(), target.GroupVersionResource, obj.Namespace).Name(obj.Name))
	if err == nil && gjson.GetBytes(body, "metadata.resourceVersion").Str != obj.ResourceVersion {
		return "", changedSinceRead(obj)
	}
	return string(body), err
}

// listBodies is for pages.Trimmed, which takes the items.
func (c *Client) listBodies(
	ctx context.Context, res *stamp.Resource, namespace string, opts metav1.ListOptions,
) (runtime.Object, error) {
	body, err := send(ctx, withOptions(inJSON(c.json.Get(), res.GroupVersionResource, namespace), opts))
	if err != nil {
		return nil, err
	}
	list := &metav1.PartialObjectMetadataList{}
	if err := utiljson.Unmarshal(body, list); err != nil {
		return nil, err
	}
	if len(list.Items) > 0 {
		return nil, errors.New("the list is not marked as JSON")
	}
	return list, nil
}

func withOptions(request *rest.Request, opts metav1.ListOptions) *rest.Request {
	return request.SpecificallyVersionedParams(&opts, scheme.ParameterCodec, schema.GroupVersion{Version: "v1"})
}

func (c *Client) watchBodies(
	ctx context.Context, res *stamp.Resource, opts metav1.ListOptions,
) (watch.Interface, error) {
	opts.Watch = true
	body, err := withOptions(inJSON(c.json.Get(), res.GroupVersionResource, ""), opts).Stream(ctx)
	if err != nil {
		return nil, err
	}
	// These errors are the same as those of client-go's own watches.
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcher(&eventDecoder{res, body, json.NewDecoder(body)}, reporter), nil
}

// eventDecoder is a watch.Decoder that trims each object.
type eventDecoder struct {
	res    *stamp.Resource
	body   io.Closer
	events *json.Decoder
}

func (d *eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var event metav1.WatchEvent
	if err := d.events.Decode(&event); err != nil {
		return "", nil, err
	}
	change := watch.EventType(event.Type)
	if change == watch.Error {
		status := &metav1.Status{}
		return change, status, utiljson.Unmarshal(event.Object.Raw, status)
	}
	obj, err := trimJSON(d.res, event.Object.Raw)
	return change, obj, err
}

func (d *eventDecoder) Close() { _ = d.body.Close() }
