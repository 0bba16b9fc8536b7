package isolate

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// A run of failures is named after namedAfter, which also has idle members try an object. Its member can lose its
	// share after benchedAfter.
	namedAfter, benchedAfter = 20 * time.Second, 45 * time.Second
	// An outage begins and ends at nearly the same time for all members. A peer's success counts only if it is this far
	// from both ends of the run.
	margin = 10 * time.Second
	// A member is tried again after shortestBench, and after twice as long each time that it fails again soon.
	shortestBench, longestBench = time.Minute, 16 * time.Minute
)

// failure is what is known of one member's failing reconciles.
type failure struct {
	// run is when they began, by the member's clock. contrast is when a peer first succeeded in that run.
	run, contrast time.Time

	benchedUntil time.Time
	benchedFor   time.Duration
	why          string
}

// local turns a time of a member's into one of the coordinator's, to within a second and the delay of its Lease.
func (m member) local(t time.Time) time.Time { return m.UnchangedSince.Add(t.Sub(m.Renewed)) }

// judgeFailures takes the share of a member whose reconciles fail before and after those of a peer succeed.
func (j *judge) judgeFailures() {
	j.Verdict.Benched = map[types.UID]string{}
	for _, m := range j.live {
		if j.due(j.records[m.UID].failure.benchedUntil) && m.IsFailing() {
			j.judgeRun(m)
		}
		if f := j.records[m.UID].failure; !j.due(f.benchedUntil) {
			j.Verdict.Benched[m.UID] = f.why
		}
	}
	slices.Sort(j.Verdict.Failing)
}

func (j *judge) judgeRun(m member) {
	j.due(j.Now.Add(poll))
	record, began := j.records[m.UID], m.local(m.Activity.FailingSince)
	f := &record.failure
	peer := slices.IndexFunc(j.live, func(other member) bool {
		return j.isPeer(other, m) && other.succeeds() && other.local(other.Activity.LastSuccess).Sub(began) >= margin
	})
	if peer < 0 || !f.run.Equal(m.Activity.FailingSince) {
		f.run, f.contrast = m.Activity.FailingSince, time.Time{}
	}
	if peer >= 0 && f.contrast.IsZero() {
		f.contrast = j.live[peer].local(j.live[peer].Activity.LastSuccess)
	}
	j.records[m.UID] = record

	length := m.UnchangedSince.Sub(began)
	switch {
	case length >= benchedAfter && peer >= 0 && m.local(m.Activity.LastFailure).Sub(f.contrast) >= margin:
		j.bench(m, "Nearly all of its reconciles fail, while other members succeed")
	case length >= namedAfter:
		j.Verdict.Failing = append(j.Verdict.Failing, m.Name)
	}
}

// succeeds reports whether most of a member's recent reconciles have succeeded.
func (m member) succeeds() bool {
	return m.Activity != nil && !m.IsFailing() && 2*m.Activity.Failed < m.Activity.Finished
}

// bench keeps a member from a share for a while. Without one it cannot show that it has recovered.
func (j *judge) bench(m member, why string) {
	record := j.records[m.UID]
	length := shortestBench
	if j.Now.Sub(record.failure.benchedUntil) < longestBench {
		length = min(2*record.failure.benchedFor, longestBench)
	}
	record.failure = failure{
		benchedUntil: j.Now.Add(length), benchedFor: length,
		why: fmt.Sprintf("%s, so see its log. It gets another try after %s", why, length),
	}
	j.records[m.UID] = record
}

// judgeBlockages keeps shares from moving while a backend hangs for everyone. Members then become blocked one after
// another, and those that have yet to say so are already stalled.
func (j *judge) judgeBlockages() {
	for _, m := range j.live {
		if len(m.Blockers) == 0 || m.row.Partitions.Len() <= len(m.Blockers) {
			continue
		}
		j.due(j.Now.Add(poll))
		isBetter := func(peer member) bool { return j.isPeer(peer, m) && !peer.isStalled() }
		if j.hasPeer(m) && !slices.ContainsFunc(j.live, isBetter) {
			j.Verdict.Excused = append(j.Verdict.Excused, m.UID)
		}
	}
}

// isStalled reports whether work waits on a member, and none has succeeded for a while.
func (m member) isStalled() bool {
	a := m.Activity
	return a != nil && a.Queued > 0 && !a.Oldest.Since.IsZero() && m.Renewed.Sub(a.LastSuccess) >= margin
}
