//go:build bench

package main

import (
	"fmt"
	"os"
	"slices"
	"time"
)

const (
	// launcherAllowance is how long an edit may wait, beyond the child's own start.
	launcherAllowance = 2 * time.Second
	// quickReconcile keeps a pass over a share under a second, so that little but the launcher delays an edit.
	quickReconcile = 10 * time.Millisecond
)

// moves measures what a user feels when replicas of the launcher come and go.
type moves struct {
	*launched
	current launch
	// ownStart is how long the child takes to its first reconcile without the launcher.
	ownStart time.Duration
	// gainers counts the times that a running child only gained, and restarts those that restarted it.
	gainers, restarts int
}

func (b *bench) launcherMoves(roots int) {
	m := &moves{launched: &launched{deployment: b.newDeployment(roots)}}
	abortedAlone := m.runAlone()
	m.add(row{name: "The child's own start, to its first reconcile", baseline: seconds(m.ownStart)})

	m.replaceAll(restartOnLoss, quickReconcile)
	m.scale()
	m.rollTo(forgetOnLoss)
	m.scale()

	m.replaceAll(pacedLoss, reconcileTime)
	m.scale()
	m.rollTo(restartOnLoss)
	m.scale()
	m.rollTo(forgetOnLoss)
	m.scale()

	killed := m.running[0]
	m.editDuring(func() {
		m.gain(func() {
			killed.Kill()
			m.drop(killed)
		})
	})
	m.until(m.edits.allSeen)
	m.leaveAll()

	begun, aborted := 0, 0
	for _, r := range m.all {
		if r != killed {
			begun, aborted = begun+r.begun, aborted+r.aborted()
		}
	}
	m.add(row{
		name: fmt.Sprintf("Restarts of a child that only gains, in %d gains", m.gainers), measured: fmt.Sprint(m.restarts),
		target: "none", met: m.restarts == 0,
	})
	m.add(row{
		fmt.Sprintf("Reconciles aborted by those moves, or by another replica's crash, of %d", begun), fmt.Sprint(aborted),
		fmt.Sprint(abortedAlone, ", by killing one busy child"), "", "none", aborted == 0,
	})
	overlapping := overlaps(m.all)
	m.add(row{
		name: "Those that overlapped another of the same object", measured: fmt.Sprint(overlapping),
		target: "none", met: overlapping == 0,
	})
}

// runAlone times the child's start, and returns how many reconciles it aborts when it is killed while busy.
func (m *moves) runAlone() (aborted int) {
	took := make([]time.Duration, 5)
	for i := range took {
		started := time.Now()
		r := newReplica("alone",
			must(m.Run("env", "KUBECONFIG="+m.Kubeconfig, must(os.Executable()), "plain", "-work=1m")))
		m.eventually(func() error {
			r.readJournal(&m.edits)
			return unless(r.begun > 0, "the child has not reconciled anything")
		})
		r.Kill()
		r.readJournal(&m.edits)
		took[i], aborted = r.firstBegun.Sub(started), r.aborted()
	}
	m.ownStart = median(took)
	check(unless(aborted > 0, "the journal does not show that a kill aborts reconciles"))
	return aborted
}

// replaceAll starts the new replicas first, so that none of them begins with every partition and a long pass.
func (m *moves) replaceAll(onLoss lossMode, work time.Duration) {
	old := slices.Clone(m.running)
	m.current = launch{onLoss: onLoss, revision: m.current.revision + 1, work: work}
	for range replicas {
		m.join(m.current)
	}
	m.awaitPasses()
	m.leave(old...)
	m.awaitEvenPasses()
}

// rollTo reports under the flags of the old replicas, since those give the partitions up.
func (m *moves) rollTo(onLoss lossMode) {
	next := launch{onLoss: onLoss, revision: m.current.revision + 1, work: m.current.work}
	m.timeEdits("in a rolling update", func() {
		for range replicas {
			atLeast(pauseAfterJoin, func() {
				m.join(next)
				m.awaitPasses()
			})
			atLeast(pauseAfterLeave, func() {
				m.leave(m.running[0])
				m.awaitPasses()
			})
		}
	})
	m.awaitEvenPasses()
	m.current = next
}

func (m *moves) scale() {
	with := m.current
	m.timeEdits("while scaling out and in", func() {
		var added *replica
		atLeast(pauseAfterLeave, func() {
			restarts := m.restartsDuring(func() {
				added = m.join(with)
				m.awaitEvenPasses()
			})
			check(unless((restarts > 0) == (with.onLoss == restartOnLoss),
				"%d children were restarted for a loss under %s", restarts, with.onLoss))
		})
		atLeast(pauseAfterLeave, func() { m.gain(func() { m.leave(added) }) })
	})
}

// gain takes a change that removes a replica, and so gives each of the others more.
func (m *moves) gain(remove func()) {
	m.restarts += m.restartsDuring(func() {
		remove()
		m.awaitEvenPasses()
	})
	m.gainers += len(m.running)
}

func (m *moves) timeEdits(name string, during func()) {
	edits := m.editDuring(during)
	m.until(m.edits.allSeen)
	w, limit := waitsOf(slices.Concat(edits[:]...), time.Now()), launcherAllowance+m.ownStart
	m.add(row{
		name: fmt.Sprintf("Edit to reconcile %s, `%s`, reconciles of %d ms, p99 of %d",
			name, m.current.onLoss, m.current.work.Milliseconds(), w.edits),
		measured: w.String(), target: "at most " + seconds(limit), met: w.p99 <= limit,
	})
	m.add(row{name: "The longest of them", measured: seconds(w.longest)})
}

// atLeast waits out the rest of a period after do.
func atLeast(period time.Duration, do func()) {
	end := time.Now().Add(period)
	do()
	time.Sleep(time.Until(end))
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
