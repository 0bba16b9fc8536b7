package shard

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

// client-go waits for an answer for ever. A member that did so would go on renewing its Lease, and
// keep partitions that it does not serve.
const (
	// answerTimeout is for a small request. The API server may queue one for 15 seconds.
	answerTimeout = 20 * time.Second
	// pageTimeout is for one page of a list. The API server gives up on it after a minute.
	pageTimeout = 70 * time.Second
	// informerWatchLifetime is how long an informer keeps a watch open, at the least.
	informerWatchLifetime = 5 * time.Minute
)

// paging chooses the size of the pages in which partitions are listed.
type paging struct{ lastSlowFailure atomic.Pointer[time.Time] }

const (
	// largePage nearly always makes a list one request, which the API server answers from its cache.
	// For each further page it goes through the rest of the resource again, often in etcd. There is
	// a limit at all because it also turns to etcd when its cache lags.
	largePage = 50_000
	smallPage = 500
)

// size stays small well beyond the next success: a handover needs every kind's list to succeed together.
func (p *paging) size() int64 {
	if at := p.lastSlowFailure.Load(); at != nil && time.Since(*at) < time.Hour {
		return smallPage
	}
	return largePage
}

// failedAfter blames the size only for a failure that took long. One that is quick is an outage.
func (p *paging) failedAfter(took time.Duration) {
	if took > 5*time.Second {
		p.lastSlowFailure.Store(new(time.Now()))
	}
}

// backoff spaces retries. It stays short, where an informer's grows to a minute: after an outage
// the member has a new Lease at once, and its share waits for these requests.
type backoff struct{ failures int }

const longestBackoff = 4 // doublings

func (b *backoff) next() <-chan time.Time {
	delay := 100 * time.Millisecond << min(b.failures, longestBackoff)
	b.failures++
	return time.After(wait.Jitter(delay, 0.5))
}

// lasting reports whether there have been enough failures in a row to be worth a line in the log.
func (b *backoff) lasting() bool { return b.failures >= longestBackoff }

// wait reports whether ctx is still live afterwards.
func (b *backoff) wait(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-b.next():
		return true
	}
}

// boundedWatch is a watch that ends in time even if the API server does not end it.
type boundedWatch struct {
	watch.Interface
	began  time.Time
	cancel context.CancelFunc
	// established fires once the watch has lasted for long enough to count as working. An API server
	// accepts some watches only to send an error.
	established <-chan time.Time
}

const shortestWatch = time.Second

// openWatch watches from a version on, for between one and two lifetimes. The spread keeps members
// from coming back together.
func openWatch(ctx context.Context, open toolscache.WatchFuncWithContext, version string, lifetime time.Duration) (*boundedWatch, error) {
	lifetime += rand.N(lifetime)
	w := &boundedWatch{began: time.Now()}
	ctx, w.cancel = context.WithTimeout(ctx, lifetime+answerTimeout)
	defer time.AfterFunc(answerTimeout, w.cancel).Stop()

	var err error
	if w.Interface, err = open(ctx, metav1.ListOptions{ResourceVersion: version, TimeoutSeconds: new(int64(lifetime / time.Second))}); err != nil {
		w.cancel()
		return nil, err
	}
	w.established = time.After(shortestWatch)
	return w, nil
}

// Stop also takes any event that is on its way. A metadata-only watch passes through watch.Filter,
// whose goroutine would otherwise wait for ever to deliver it.
func (w *boundedWatch) Stop() {
	w.Interface.Stop()
	w.cancel()
	for range w.ResultChan() {
	}
}

// needsList reports whether a watch failed because it cannot resume from its version.
func needsList(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// each passes on a watch's events until it ends. It clears failed once the watch is established.
func (w *boundedWatch) each(failed *failures, handle func(watch.Event)) error {
	for {
		select {
		case <-w.established:
			failed.clear()
		case event, open := <-w.ResultChan():
			switch {
			case !open:
				return w.ended()
			case event.Type == watch.Error:
				return apierrors.FromObject(event.Object)
			}
			handle(event)
		}
	}
}

var errWatchEnded = errors.New("the watch ended at once")

// ended judges a watch whose channel has closed. client-go reports some failures to connect so.
func (w *boundedWatch) ended() error {
	if time.Since(w.began) < shortestWatch {
		return errWatchEnded
	}
	return nil
}
