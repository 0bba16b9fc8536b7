// Package request gives requests to the API server time limits, retries and a record of their failures, and has
// Signet's one list-and-watch. client-go would wait for an answer for ever, while a member went on renewing its Lease
// and kept partitions that it does not serve.
package request

import (
	"context"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/signet-k8s/signet/internal/concurrent/sleep"
)

const (
	// Timeout limits a small request. The API server may queue one for 15 seconds.
	Timeout = 20 * time.Second
	// PageTimeout limits one page of a list. The API server gives up on it after a minute.
	PageTimeout = 70 * time.Second
)

const (
	// shortPause keeps a member's back-off short, where an informer's grows to a minute: after an outage the member has
	// a new Lease at once, and its partitions wait for these requests.
	shortPause = 1600 * time.Millisecond
	// quietFailures is how many failures in a row are not worth a line in the log.
	quietFailures = 4
)

// Retry calls attempt until it succeeds or ctx ends. report takes each error, and how many have come in a row.
func Retry(ctx context.Context, report func(err error, inARow int), attempt func() error) {
	for failures := 1; ; failures++ {
		err := attempt()
		if err == nil || ctx.Err() != nil {
			return
		}
		report(err, failures)
		if !sleep.For(ctx, backOff(failures, shortPause)) {
			return
		}
	}
}

// LogLasting returns a report for [Retry] or a [Feed] that logs the errors once several have come in a row.
func LogLasting(log logr.Logger, message string) func(error, int) {
	return func(err error, inARow int) {
		if inARow > quietFailures {
			log.Error(err, message)
		}
	}
}

func backOff(failures int, longest time.Duration) time.Duration {
	const first, maxDoublings = 100 * time.Millisecond, 16
	return wait.Jitter(min(first<<min(failures-1, maxDoublings), longest), 0.5)
}

// WrapClient returns a copy of c whose transport is wrapped in middleware.
func WrapClient(c *http.Client, middleware func(http.RoundTripper) http.RoundTripper) *http.Client {
	wrapped := *c
	if wrapped.Transport == nil {
		wrapped.Transport = http.DefaultTransport
	}
	wrapped.Transport = middleware(wrapped.Transport)
	return &wrapped
}
