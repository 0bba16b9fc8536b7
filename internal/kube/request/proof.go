package request

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// cacheWait is how long an API server waits for its cache. probeTimeout leaves it that, and then a read of etcd.
	cacheWait, probeTimeout = 3 * time.Second, 10 * time.Second
	// doubtLifetime is that of a watch after one that proved nothing, and grows with each further one.
	doubtLifetime = 5 * time.Second
	// catchUpReads is enough to reach each of a few API servers, behind a balancer that spreads requests.
	catchUpReads = 12
	// longestLifetime limits the watches of a resource that has no bookmarks.
	longestLifetime = 10 * time.Minute
)

var (
	errLagging     = errors.New("the watch lags behind etcd")
	errStandsStill = errors.New("the cache moves only with its own events")
)

// RewoundError means that a resourceVersion has gone back, as it does when etcd is restored from a snapshot. Nothing
// that was read earlier can be trusted, and a watch from such a version would be silent for ever.
type RewoundError struct{ Subject, Seen, Found string }

func (e RewoundError) Error() string {
	return fmt.Sprintf("etcd has been restored: the resourceVersion of %s went back from %s to %s, so every cache "+
		"is stale",
		e.Subject, e.Seen, e.Found)
}

// proof is the evidence that a watch makes progress. Before each watch, a consistent read finds etcd's version. The
// watch must have reached that when it ends, if only by the bookmark that the API server then sends.
type proof struct {
	// owed is that version, and probed is when it was read.
	owed   string
	probed time.Time
	// overdue is set while a second watch has its chance to reach that version.
	overdue bool
	// hasBookmarks is set once one has come. A resource that the API server does not cache has none.
	hasBookmarks bool
	// standsStill is set once the cache of a quiet resource is known to stay behind although nothing is wrong.
	standsStill bool
	// doubts counts the proofs that have failed in a row, and unprovable those that could not have succeeded.
	doubts, unprovable int
	lags               Recorder
}

// lifetime returns that of the next watch. Its jitter keeps members from reconnecting together.
func (p *proof) lifetime(usual time.Duration) time.Duration {
	if p.overdue {
		return doubtLifetime
	}
	if p.doubts > 0 {
		return min(time.Duration(p.doubts)*doubtLifetime, usual)
	}
	const maxDoublings = 5
	usual = min(usual<<min(p.unprovable, maxDoublings), longestLifetime)
	return usual + rand.N(usual/4)
}

func (p *proof) owe(version string, probed time.Time) {
	p.owed, p.probed, p.overdue = version, probed, false
}

// probe reads etcd's version, unless an interrupt has cut the last watch short. It fails only if time has gone back.
func (w *Watcher) probe(ctx context.Context) error {
	if w.feed.Probe == nil || time.Since(w.proof.probed) < w.feed.Lifetime || !Ordered(w.version) {
		return nil
	}
	began := time.Now()
	found, err := w.read(ctx, metav1.ListOptions{})
	w.proof.owe(found, began)
	if errors.Is(err, errLagging) {
		w.doubt(began, err)
	}
	return w.checkTime(found)
}

// checkTime takes the version of a consistent read that began after the last event.
func (w *Watcher) checkTime(found string) error {
	if Newer(w.version, found) {
		return RewoundError{w.feed.Subject, w.version, found}
	}
	return nil
}

// read makes one request. If its API server seems to have lost etcd, it closes the connection and returns errLagging.
func (w *Watcher) read(ctx context.Context, opts metav1.ListOptions) (version string, _ error) {
	var conn connection
	version, err := w.readOnce(conn.trace(ctx), opts)
	switch {
	case ctx.Err() != nil || !isSickness(err):
		return version, err
	case opts.ResourceVersion != "" && w.cacheStandsStill(ctx, opts):
		return "", errStandsStill
	default:
		conn.close()
		return "", fmt.Errorf("%w: %w", errLagging, err)
	}
}

func (w *Watcher) readOnce(ctx context.Context, opts metav1.ListOptions) (version string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	opts.Limit = 1
	page, err := w.feed.Probe(ctx, opts)
	if err != nil {
		return "", err
	}
	return meta.NewAccessor().ResourceVersion(page)
}

// cacheStandsStill reports whether consistent reads pass the cache by, and leave it too old for a read that has just
// failed. That is so if etcd is too old to be asked for its progress. On a server that lags, they wait for the cache.
func (w *Watcher) cacheStandsStill(ctx context.Context, failed metav1.ListOptions) bool {
	for range catchUpReads {
		began := time.Now()
		if _, err := w.readOnce(ctx, metav1.ListOptions{}); err != nil || time.Since(began) >= cacheWait {
			return false
		}
	}
	// The client would repeat a refused read until its time ran out.
	ctx, cancel := context.WithTimeout(ctx, cacheWait)
	defer cancel()
	_, err := w.readOnce(ctx, failed)
	return isSickness(err)
}

// isSickness reports whether an error may mean that the API server has lost touch with etcd. The watch shows any other.
func isSickness(err error) bool {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status().Code == http.StatusGatewayTimeout || status.Status().Code == http.StatusTooManyRequests
	}
	return errors.Is(err, context.DeadlineExceeded)
}

// judge takes a watch that has run its full course. One that stays behind is replaced by a list, on a new connection.
func (w *Watcher) judge(ctx context.Context, conn *connection) {
	p := &w.proof
	owed, probed, overdue := p.owed, p.probed, p.overdue
	p.owe("", time.Time{})
	if owed == "" {
		return
	}
	if !Newer(owed, w.version) {
		p.doubts, p.unprovable = 0, 0
		p.lags.Clear()
		return
	}
	if !overdue {
		err := w.catchUp(ctx, owed)
		p.standsStill = errors.Is(err, errStandsStill)
		switch {
		case errors.Is(err, errLagging):
		case err != nil && !p.standsStill:
			return // The next watch meets the same failure, and reports it.
		case p.hasBookmarks && !p.standsStill:
			p.owed, p.probed, p.overdue = owed, time.Now(), true
			return
		default:
			w.needsList = true
			p.unprovable++
			return
		}
	}
	w.needsList = true
	conn.close()
	w.doubt(probed, errLagging)
}

// catchUp has the API servers' caches reach a version, which only one that lags cannot. The cache of a quiet resource
// moves on only when a read waits for it, and the probe may have gone to another server than the watch.
func (w *Watcher) catchUp(ctx context.Context, version string) error {
	if w.proof.standsStill {
		return errStandsStill
	}
	for range catchUpReads {
		_, err := w.read(ctx, metav1.ListOptions{
			ResourceVersion: version, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// doubt reports a watch once a new connection has not cured it.
func (w *Watcher) doubt(since time.Time, err error) {
	w.proof.doubts++
	if w.proof.doubts > 1 {
		w.proof.lags.Record("watch "+w.feed.Subject, since, err)
		w.feed.Report(err, quietFailures+w.proof.doubts)
	}
}

// Failures returns the failures of requests, and of proofs.
func (w *Watcher) Failures() []Failure {
	return append(w.Recorder.Failures(), w.proof.lags.Failures()...)
}
