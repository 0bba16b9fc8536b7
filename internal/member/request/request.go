// Package request gives a member's requests time limits, retries and a record of their failures.
// client-go would wait for an answer for ever, while the member went on renewing its Lease and kept
// partitions that it does not serve.
package request

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// Timeout limits a small request. The API server may queue one for 15 seconds.
	Timeout = 20 * time.Second
	// PageTimeout limits one page of a list. The API server gives up on it after a minute.
	PageTimeout = 70 * time.Second
)

// Retry calls attempt until it succeeds or ctx ends, and logs the errors once several have come in
// a row. A function that arrives on interrupts, which may be nil, is run and ends the current wait.
//
// The back-off stays short, where an informer's grows to a minute: after an outage the member has a
// new Lease at once, and its partitions wait for these requests.
func Retry(ctx context.Context, interrupts <-chan func(context.Context), log func(error), attempt func() error) {
	const maxDoublings = 4
	for failures := 0; ; failures++ {
		err := attempt()
		if err == nil || ctx.Err() != nil {
			return
		}
		if failures >= maxDoublings {
			log(err)
		}
		select {
		case <-time.After(wait.Jitter(100*time.Millisecond<<min(failures, maxDoublings), 0.5)):
		case interrupt := <-interrupts:
			interrupt(ctx)
		case <-ctx.Done():
			return
		}
	}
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
