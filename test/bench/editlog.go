//go:build bench

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// editInterval gives 25 edits of roots and 25 of dependents a second, a third of what the workers can do.
	editInterval = 20 * time.Millisecond
	// maxEditsInFlight keeps edits from piling up in a slow API server. It is reached only once they miss their target
	// anyway.
	maxEditsInFlight = 25
)

// editKind is which object of a family is edited.
type editKind int

const (
	ofRoot editKind = iota
	ofDependent
)

func (k editKind) String() string { return [...]string{"root", "dependent"}[k] }

type edit struct {
	kind         editKind
	number, root int
	// sent is just before the request. seen is the start of the first reconcile that saw it.
	sent, seen time.Time
}

// editLog matches edits with reconciles.
type editLog struct {
	mu     sync.Mutex
	last   int
	byRoot map[int][]*edit
}

func (l *editLog) add(kind editKind, root int) *edit {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last++
	e := &edit{kind: kind, number: l.last, root: root, sent: time.Now()}
	l.byRoot[root] = append(l.byRoot[root], e)
	return e
}

// reconciled keeps the earliest time, because the journals are not read in the order of their entries.
func (l *editLog) reconciled(seen reconcileSeen, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.byRoot[seen.Root] {
		if e.number <= [...]int{seen.RootEdit, seen.DependentEdit}[e.kind] && (e.seen.IsZero() || at.Before(e.seen)) {
			e.seen = at
		}
	}
}

func (l *editLog) allSeen() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, edits := range l.byRoot {
		for _, e := range edits {
			if e.seen.IsZero() {
				return fmt.Errorf("the edit of %s %d at %s has not been reconciled", e.kind, e.root, e.sent.Format(time.StampMilli))
			}
		}
	}
	return nil
}

// editDuring sends edits for as long as do runs, without waiting for one before the next. It takes the families
// in random order, and none twice until it has had them all: an earlier edit would have taken it out of a backlog.
func (d *deployment) editDuring(do func()) (edits [2][]*edit) {
	var roots [2][]int
	for _, root := range rand.Perm(len(d.partitionOf)) {
		kind := ofRoot
		if root%rootsPerDependent == 0 {
			kind = ofDependent
		}
		roots[kind] = append(roots[kind], root)
	}
	editing, stop := context.WithCancel(d.ctx)
	defer stop()
	var requests errgroup.Group
	requests.SetLimit(1 + maxEditsInFlight) // The loop below is one of the group.
	requests.Go(func() error {
		ticks := time.Tick(editInterval)
		for i := 0; editing.Err() == nil; i++ {
			kind := editKind(i % 2)
			e := d.edits.add(kind, roots[kind][i/2%len(roots[kind])])
			edits[kind] = append(edits[kind], e)
			requests.Go(func() error { return d.send(e) })
			<-ticks
		}
		return nil
	})
	do()
	stop()
	check(requests.Wait())
	return edits
}

func (d *deployment) send(e *edit) error {
	obj, field := client.Object(&corev1.ConfigMap{ObjectMeta: objectMeta(e.root)}), "data"
	if e.kind == ofDependent {
		obj, field = &corev1.Secret{ObjectMeta: objectMeta(e.root)}, "stringData"
	}
	return d.Client.Patch(d.ctx, obj,
		client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{%q:{%q:"%d"}}`, field, editKey, e.number)))
}

// waits is the time from an edit to its reconcile.
type waits struct {
	p50, p99, longest time.Duration
	edits             int
	// cutShort is whether some edits were still waiting when the measurement ended, so that the times may be too low.
	cutShort bool
}

// waitsOf counts no time after end.
func waitsOf(edits []*edit, end time.Time) waits {
	w, took := waits{edits: len(edits)}, make([]time.Duration, len(edits))
	for i, e := range edits {
		took[i] = e.seen.Sub(e.sent)
		if e.seen.After(end) {
			took[i], w.cutShort = end.Sub(e.sent), true
		}
	}
	slices.Sort(took)
	w.p50, w.p99, w.longest = took[len(took)/2], took[len(took)*99/100], took[len(took)-1]
	return w
}

func (w waits) String() string {
	text := fmt.Sprintf("%.3g s", w.p99.Round(time.Millisecond).Seconds())
	if w.cutShort {
		return "at least " + text
	}
	return text
}
