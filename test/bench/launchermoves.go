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
	// ownStart is how long the child takes to its first reconcile without the launcher.
	ownStart time.Duration
	// gainers counts the times that a running child only gained, and restarts those that restarted it.
	gainers, restarts int
}

func (b *bench) launcherMoves(roots int) {
	m := &moves{launched: &launched{deployment: b.newDeployment(roots)}}
	abortedAlone := m.runAlone()
	m.add(row{name: "The child's own start, to its first reconcile", baseline: seconds(m.ownStart)})

	m.scaleAndRoll(quickReconcile)
	m.leaveAll()
	m.scaleAndRoll(reconcileTime)
	m.leaveAll()
	paced := launch{onLoss: pacedLoss, work: reconcileTime}
	m.start(paced)
	m.scale(paced)
	m.roll(paced, pacedLoss)
	killed := m.running[0]
	m.editDuring(func() {
		m.gain(func() {
			killed.Kill()
			m.forget(killed)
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
		fmt.Sprint(abortedAlone, ", by one SIGTERM"), "", "none", aborted == 0,
	})
	overlapping := overlaps(m.all)
	m.add(row{
		name: "Those that overlapped another of the same object", measured: fmt.Sprint(overlapping),
		target: "none", met: overlapping == 0,
	})
}

// runAlone times the child's start, and returns how many reconciles it aborts when it is stopped while busy.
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
		check(r.Stop())
		r.readJournal(&m.edits)
		took[i], aborted = r.firstBegun.Sub(started), r.aborted()
	}
	m.ownStart = median(took)
	check(unless(aborted > 0, "the journal does not show that a SIGTERM aborts reconciles"))
	return aborted
}

// scaleAndRoll leaves its replicas running. Its rolling update is the one from one value of --on-loss to the other.
func (m *moves) scaleAndRoll(work time.Duration) {
	restarting := launch{onLoss: restartOnLoss, work: work}
	m.start(restarting)
	m.scale(restarting)
	m.scale(m.roll(restarting, forgetOnLoss))
}

func (m *moves) start(with launch) {
	for range replicas {
		m.join(with)
	}
	m.awaitEvenPasses()
}

func (m *moves) roll(from launch, onLoss lossMode) (to launch) {
	to = launch{onLoss: onLoss, revision: from.revision + 1, work: from.work}
	m.timeEdits("in a rolling update", from, func() {
		for range replicas {
			atLeast(pauseAfterJoin, func() {
				m.join(to)
				m.awaitPasses()
			})
			atLeast(pauseAfterLeave, func() {
				m.leave(m.running[0])
				m.awaitPasses()
			})
		}
	})
	m.awaitEvenPasses()
	return to
}

func (m *moves) scale(with launch) {
	m.timeEdits("while scaling out and in", with, func() {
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

func (m *moves) timeEdits(name string, with launch, during func()) {
	edits := m.editDuring(during)
	m.until(m.edits.allSeen)
	w, limit := waitsOf(slices.Concat(edits[:]...), time.Now()), launcherAllowance+m.ownStart
	m.add(row{
		name: fmt.Sprintf("Edit to reconcile %s, `%s`, reconciles of %d ms, p99 of %d",
			name, with.onLoss, with.work.Milliseconds(), w.edits),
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
