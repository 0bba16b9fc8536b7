//go:build bench

package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/test/testbed"
)

// lossMode is the flags that say how a replica gives partitions up.
type lossMode string

const (
	restartOnLoss lossMode = "--on-loss=restart"
	forgetOnLoss  lossMode = "--on-loss=forget"
	pacedLoss     lossMode = "--on-loss=forget --pace=30s"
)

// launch says how a replica is set up. All else has its default.
type launch struct {
	onLoss      lossMode
	revision    int
	work        time.Duration
	contentType string
}

// replica is a process that runs the plain controller, and what the journal has said so far.
type replica struct {
	*testbed.Process
	name    string
	journal *journal

	starts, watchdog int
	begun            int
	firstBegun       time.Time
	finished         []reconcileSpan
	// reconciled has the roots that the running controller has reconciled since it last gained them.
	reconciled map[int]bool
}

func newReplica(name string, p *testbed.Process) *replica {
	return &replica{Process: p, name: name, journal: journalOf(p), reconciled: map[int]bool{}}
}

func (r *replica) readJournal(edits *editLog) {
	for _, entry := range r.journal.read() {
		switch {
		case entry.StartedBy != 0:
			r.starts++
			r.watchdog = entry.StartedBy
		case entry.Exiting:
			clear(r.reconciled)
		case entry.Reconcile != nil:
			r.begun++
			r.firstBegun = cmp.Or(r.firstBegun, entry.At)
			r.reconciled[entry.Reconcile.Root] = true
			edits.reconciled(*entry.Reconcile, entry.At)
		case entry.Finished != nil:
			r.finished = append(r.finished, *entry.Finished)
		}
	}
}

func (r *replica) stop() error {
	if err := r.Stop(); err != nil {
		log := r.Log()
		return fmt.Errorf("%s: %w; its log ends:\n%s", r.name, err, log[max(0, len(log)-2000):])
	}
	return nil
}

// aborted is right only once the replica has ended.
func (r *replica) aborted() int { return r.begun - len(r.finished) }

// launched is the replicas of the plain controller under signet-run, on a deployment's objects.
type launched struct {
	*deployment
	// running are those that should be members now, the oldest first. all are those that have ever run.
	running, all []*replica
}

// runLauncher starts signet-run. The arguments end with the child's command.
func (l *launched) runLauncher(args ...string) *replica {
	name := fmt.Sprint("r", len(l.all))
	r := newReplica(name, must(l.Run(must(testbed.Build(l.ctx, "./cmd/signet-run")),
		append([]string{"--ring", ringName, "--name", name, "--kubeconfig", l.Kubeconfig}, args...)...)))
	l.running, l.all = append(l.running, r), append(l.all, r)
	return r
}

func (l *launched) join(with launch) *replica {
	metrics := must(testbed.FreeAddresses(1))[0]
	return l.runLauncher(append(strings.Fields(string(with.onLoss)),
		"--child-metrics", metrics, "--revision", fmt.Sprint(with.revision), "--",
		must(os.Executable()), "plain", "-metrics", metrics, "-work", with.work.String(), "-content-type", with.contentType,
	)...)
}

func (l *launched) drop(r *replica) {
	l.running = slices.DeleteFunc(l.running, func(other *replica) bool { return other == r })
}

// leave signals the replicas at once, so that none gains from another.
func (l *launched) leave(leaving ...*replica) {
	inParallel(len(leaving), func(i int) error { return leaving[i].stop() })
	for _, r := range leaving {
		l.drop(r)
	}
}

func (l *launched) leaveAll() {
	l.leave(slices.Clone(l.running)...)
	l.until(func() error { return unless(len(l.partitionTable().Rows) == 0, "the table still has members") })
}

// until fails the run if the journals do not satisfy condition within a minute.
func (l *launched) until(condition func() error) {
	l.eventually(func() error {
		for _, r := range l.all {
			r.readJournal(&l.edits)
		}
		return condition()
	})
}

func shareOf(current table.Table, r *replica) (share v1alpha1.PartitionSet, listed bool) {
	for _, row := range current.Rows {
		if strings.HasPrefix(row.Name, ringName+"-"+r.name+"-") {
			return row.Partitions, true
		}
	}
	return share, false
}

// awaitPasses waits until the table has just the running replicas, and each has reconciled every root of its share.
func (l *launched) awaitPasses() {
	var current table.Table
	l.until(func() error {
		current = l.partitionTable()
		if len(current.Rows) != len(l.running) || current.Granted().Len() != v1alpha1.DefaultPartitions {
			return fmt.Errorf("%d replicas have not settled on the table %+v", len(l.running), current)
		}
		for _, r := range l.running {
			share, listed := shareOf(current, r)
			if !listed {
				return fmt.Errorf("%s is not in the table %+v", r.name, current)
			}
			for root, partition := range l.partitionOf {
				if share.Has(partition) && !r.reconciled[root] {
					return fmt.Errorf("root %d has not been reconciled by %s, which gained it", root, r.name)
				}
			}
		}
		return nil
	})
	for _, r := range l.running {
		share, _ := shareOf(current, r)
		maps.DeleteFunc(r.reconciled, func(root int, _ bool) bool { return !share.Has(l.partitionOf[root]) })
	}
}

func (l *launched) awaitEvenPasses() {
	l.until(func() error { return testbed.SharedEvenly(l.ring(), len(l.running)) })
	l.awaitPasses()
}

// restartsDuring counts the starts of the children of the replicas that run throughout.
func (l *launched) restartsDuring(do func()) (restarts int) {
	before := map[*replica]int{}
	for _, r := range l.running {
		before[r] = r.starts
	}
	do()
	for r, starts := range before {
		if slices.Contains(l.running, r) {
			restarts += r.starts - starts
		}
	}
	return restarts
}

// overlaps counts the reconciles that began before an earlier one of the same root had finished.
func overlaps(replicas []*replica) (count int) {
	var spans []reconcileSpan
	for _, r := range replicas {
		spans = append(spans, r.finished...)
	}
	slices.SortFunc(spans, func(a, b reconcileSpan) int { return a.Began.Compare(b.Began) })
	busyUntil := map[int]time.Time{}
	for _, span := range spans {
		if span.Began.Before(busyUntil[span.Root]) {
			count++
		}
		busyUntil[span.Root] = span.End
	}
	return count
}
