package request

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// BriefWatch is the Lifetime of a watch that work depends on. A lag is found within two of them.
	BriefWatch = 20 * time.Second
	// LongWatch is that of any other.
	LongWatch = 2 * time.Minute
	// overdue is how long after its time a watch is ended from this side.
	overdue = 5 * time.Second
	// shortestWatch is how long a watch must last to count as working. An API server accepts some
	// watches only to send an error, and client-go reports some failures to connect as an empty watch.
	shortestWatch = time.Second
	// The API server sends a bookmark two seconds before a watch ends, by a timer that ticks once a second.
	earlyBookmark = 3 * time.Second
	// unwatchablePause spaces the lists of a resource that is not served.
	unwatchablePause = 2 * time.Second
)

// Feed is the objects that a Watcher follows, and what becomes of them. Its functions run one at a time.
type Feed struct {
	// Subject completes "Cannot list" and "Cannot watch".
	Subject string
	// List replaces all that is known, and returns the resourceVersion to watch from. That is empty if the resource is
	// not served, which is then no failure.
	List  func(context.Context) (version string, _ error)
	Watch toolscache.WatchFuncWithContext
	// Handle takes each event, bookmarks included.
	Handle func(context.Context, watch.EventType, client.Object)
	// Report takes each failure and how many have come in a row, and no error once a watch works.
	Report func(err error, inARow int)
	// Probe, if set, makes a request for a page of the list, against which each watch proves its progress.
	Probe toolscache.ListWithContextFunc
	// Rewound, if set, takes a [RewoundError]. The Feed is then listed again.
	Rewound  func(error)
	Lifetime time.Duration
	// ListAfterFailure suits a small Feed. etcd may have been restored meanwhile, and have passed its old version again.
	ListAfterFailure bool
	// LongestPause limits the back-off. The default is short, for a Feed that work is waiting for.
	LongestPause time.Duration
}

// Watcher keeps one list and watch going, and records its failures. An informer would hide some of those, and wait up
// to a minute to recover from the others.
type Watcher struct {
	Recorder
	feed       Feed
	interrupts chan func(context.Context)

	// Only Run's goroutine uses these. version is where the watch resumes, unless it needs a list.
	version   string
	needsList bool
	awaited   *awaitedVersion
	proof     proof
}

// awaitedVersion has reached called once every event up to the version has been handled.
type awaitedVersion struct {
	version string
	reached func(context.Context)
}

// NewWatcher returns a Watcher that begins with a list, unless it is told where to resume.
func NewWatcher(feed Feed) *Watcher {
	return &Watcher{feed: feed, interrupts: make(chan func(context.Context))}
}

// Run follows the Feed until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	w.proof.probed = time.Now()
	for failures := 0; ctx.Err() == nil; {
		verb, err := w.listAndWatch(ctx, func() { failures = 0 })
		if err == nil || ctx.Err() != nil {
			continue
		}
		if errors.As(err, &RewoundError{}) {
			w.version = ""
			if w.feed.Rewound != nil {
				w.feed.Rewound(err)
			}
			continue
		}
		w.proof.probed = time.Time{}
		w.needsList = w.needsList || w.feed.ListAfterFailure
		w.Record(verb+" "+w.feed.Subject, time.Now(), err)
		failures++
		// A watch cannot get past an object that it cannot decode, but a list may.
		w.needsList = w.needsList || NeedsList(err) || Undecodable(err)
		if !NeedsList(err) && (failures > 1 || !errors.Is(err, errWatchEnded)) {
			w.feed.Report(err, failures)
		}
		w.pause(ctx, backOff(failures, cmp.Or(w.feed.LongestPause, shortPause)))
	}
}

// Interrupts takes functions to run between two events. Each ends the current watch or back-off.
func (w *Watcher) Interrupts() chan<- func(context.Context) { return w.interrupts }

// ResumeFrom sets the version of the next watch. It may be called before Run, or in an interrupt.
func (w *Watcher) ResumeFrom(version string) { w.version = version }

// ListAgain makes a list come before the next watch. It may be called only in an interrupt.
func (w *Watcher) ListAgain() { w.needsList = true }

// Reach reports whether the Feed has had every event up to a version before ctx ended. It first calls then between two
// events.
func (w *Watcher) Reach(ctx context.Context, version string, then func(context.Context)) bool {
	done := make(chan struct{})
	awaited := &awaitedVersion{version, func(ctx context.Context) {
		then(ctx)
		close(done)
	}}
	select {
	case w.interrupts <- func(context.Context) { w.awaited = awaited }:
	case <-ctx.Done():
		return false
	}
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

func (w *Watcher) pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case interrupt := <-w.interrupts:
		interrupt(ctx)
	case <-ctx.Done():
	}
}

// listAndWatch lists if it must, and watches for a while. verb is that of its last request.
func (w *Watcher) listAndWatch(ctx context.Context, established func()) (verb string, _ error) {
	works := func() {
		established()
		w.Clear()
		if w.proof.doubts == 0 {
			w.feed.Report(nil, 0)
		}
	}
	if w.needsList || w.version == "" {
		version, err := w.feed.List(ctx)
		if err == nil {
			err = w.checkTime(version)
		}
		if err != nil {
			return "list", err
		}
		w.version, w.needsList = version, false
		// A probe so soon would find the list's own version, which proves nothing.
		w.proof.owe("", time.Now())
	}
	if w.version == "" {
		works()
		w.pause(ctx, unwatchablePause)
		return "list", nil
	}
	if err := w.probe(ctx); err != nil {
		return "list", err
	}
	return "watch", w.watch(ctx, works)
}

// watch handles the events of one request, and ends in time even if the API server hangs.
func (w *Watcher) watch(ctx context.Context, works func()) error {
	lifetime := w.proof.lifetime(w.feed.Lifetime).Truncate(time.Second)
	awaited := w.awaited
	w.awaited = nil
	if awaited != nil {
		lifetime = earlyBookmark
	}
	began := time.Now()
	var conn connection
	events, stop, err := w.open(ctx, &conn, lifetime)
	if err != nil {
		return err
	}
	defer stop()
	for established := time.After(shortestWatch); ; {
		select {
		case <-ctx.Done():
			return nil
		case interrupt := <-w.interrupts:
			interrupt(ctx)
			return nil
		case <-established:
			works()
		case event, ok := <-events:
			obj, isObject := event.Object.(client.Object)
			switch {
			case !ok && time.Since(began) < shortestWatch:
				return errWatchEnded
			case !ok && (time.Since(began) < lifetime || lifetime == earlyBookmark):
				w.proof.probed = time.Time{}
				return nil
			case !ok:
				w.judge(ctx, &conn)
				return nil
			case event.Type == watch.Error || !isObject:
				return apierrors.FromObject(event.Object)
			}
			w.version = obj.GetResourceVersion()
			w.proof.hasBookmarks = w.proof.hasBookmarks || event.Type == watch.Bookmark
			w.feed.Handle(ctx, event.Type, obj)
			if awaited != nil && !Newer(awaited.version, w.version) {
				awaited.reached(ctx)
				awaited = nil
			}
		}
	}
}

func (w *Watcher) open(
	ctx context.Context, conn *connection, lifetime time.Duration,
) (_ <-chan watch.Event, stop func(), _ error) {
	ctx, cancel := context.WithCancel(conn.trace(ctx))
	unanswered := time.AfterFunc(Timeout, func() {
		cancel()
		conn.close()
	})
	events, err := w.feed.Watch(ctx, metav1.ListOptions{
		ResourceVersion: w.version, TimeoutSeconds: new(int64(lifetime / time.Second)),
		// With bookmarks, a watch that begins with every object is a streaming list, which an old etcd rules out.
		AllowWatchBookmarks: w.version != "0",
	})
	unanswered.Stop()
	if err != nil {
		cancel()
		return nil, nil, err
	}
	late := time.AfterFunc(lifetime+overdue, cancel)
	return events.ResultChan(), func() {
		late.Stop()
		events.Stop()
		cancel()
		// A metadata-only watch passes through watch.Filter, whose goroutine leaks unless its last event is received.
		for range events.ResultChan() {
		}
	}, nil
}
