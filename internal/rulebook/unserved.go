package rulebook

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// Unserved tells a Book that a resource or a version may have been retired. Until the Rings are compiled
// anew, the server sees none of its objects.
type Unserved chan struct{}

// NewUnserved returns an Unserved that has observed nothing.
func NewUnserved() Unserved { return make(Unserved, 1) }

// Observe wraps the server's transport, and looks out for a list or a watch that is answered with 404.
func (u Unserved) Observe(next http.RoundTripper) http.RoundTripper {
	return promhttp.RoundTripperFunc(func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err == nil && response.StatusCode == http.StatusNotFound && (request.URL.Query().Has("watch") || request.URL.Query().Has("limit")) {
			select {
			case u <- struct{}{}:
			default:
			}
		}
		return response, err
	})
}

// recompileAfter has every Ring compiled against new discovery, at most once in each retryInterval.
func (b *Book) recompileAfter(unserved Unserved) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
		go wait.UntilWithContext(ctx, func(ctx context.Context) {
			select {
			case <-ctx.Done():
				return
			case <-unserved:
			}
			b.catalogOutdated.Store(true)
			b.mu.RLock()
			defer b.mu.RUnlock()
			for name := range b.entries {
				queue.Add(ctrl.Request{NamespacedName: client.ObjectKey{Name: name}})
			}
		}, retryInterval)
		return nil
	})
}
