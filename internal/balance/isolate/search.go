package isolate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/lease/activity"
)

// A partition gets strikes for each holder in a row that dies soon after taking it up. If chance kills one in ten
// holders so soon, it takes a partition to guilty once in a hundred million deaths.
const (
	weakStrike, strongStrike = 1, 2
	// From suspicious on, a partition is withheld until it is tried with a few others.
	suspicious, guilty = 4, 9
	// With this many batches, five more deaths narrow 1,024 partitions down to one.
	batches = 4
	// A launcher's child needs longer than a member to reach its objects.
	childSettles = 10 * time.Second
	// longestSettling clears the partitions of a member whose queue is never empty.
	longestSettling = time.Minute
)

func weightOf(ending activity.Ending) int {
	if ending == activity.Crashed {
		return strongStrike
	}
	return weakStrike
}

// search narrows down which partition kills its holders, where they cannot name an object. The zero value is none.
type search struct {
	strikes    map[int]strikes
	lastStrike time.Time
	// began is when a partition became suspicious.
	began time.Time
	// level is the strikes of the candidates, or 0 while no partition is suspicious. Of those, trying are being tried,
	// batch at a time.
	level, batch int
	trying       set
	// isControlled is whether a batch has done no harm, which shows that holders do not die whatever they hold.
	isControlled bool
}

type strikes struct {
	count int
	// holder has been serving the partition since then.
	holder types.UID
	since  time.Time
}

func (s *search) with(matches func(count int) bool) (partitions set) {
	for p, own := range s.strikes {
		if matches(own.count) {
			partitions.Insert(p)
		}
	}
	return partitions
}

func (s *search) candidates() set {
	return s.with(func(count int) bool { return s.level > 0 && count == s.level })
}

func (s *search) withheld() set {
	return s.with(func(count int) bool { return count >= suspicious }).Difference(s.trying)
}

func (s *search) set(partition, count int, now time.Time) {
	if s.strikes == nil {
		s.strikes = map[int]strikes{}
	}
	s.strikes[partition], s.lastStrike = strikes{count: count}, now
}

// hint brings partitions to just below suspicious, so that the next death begins a search.
func (s *search) hint(share set, now time.Time) {
	for p := range share.All() {
		s.set(p, max(s.strikes[p].count, suspicious-1), now)
	}
}

// retry takes a partition that has left quarantine. If its next holder dies too, it goes straight back.
func (s *search) retry(partition int, now time.Time) {
	if s.level == 0 {
		s.set(partition, guilty-1, now)
		s.isControlled = true
	}
}

// strike counts the death of the holder of a share.
func (j *judge) strike(m member, share set, weight int) {
	s := j.search
	if !j.suspects.hasRoom(true) {
		return
	}
	hit := share.Intersection(s.trying)
	if s.level > 0 && !hit.Difference(s.candidates()).IsEmpty() {
		j.abandonSearch(m)
		return
	}
	if s.level > 0 {
		share = hit // The search has to end before another can begin.
	}
	for p := range share.All() {
		s.set(p, s.strikes[p].count+weight, j.Now)
	}
	hasOthers := s.with(func(int) bool { return true }) != hit
	if hit.Len() != 1 || s.level+weight < guilty || (!s.isControlled && (hasOthers || !j.hasHealthyPeer(m))) {
		return
	}
	for p := range hit.All() {
		j.suspects.quarantinePartition(p, m.Revision)
	}
	*s = search{}
}

// abandonSearch follows a death without the last candidate. Then the cause is the replica, or something that all share.
func (j *judge) abandonSearch(m member) {
	if !m.Ended && j.hasHealthyPeer(m) {
		j.bench(m, "Its child crashes whichever partitions it has")
	}
	*j.search = search{}
}

func (j *judge) hasHealthyPeer(of member) bool {
	return slices.ContainsFunc(j.live, func(m member) bool {
		return j.isPeer(m, of) && m.NotServing == "" && !m.served().IsEmpty() && m.hasSettled(j.search.began)
	})
}

// advanceSearch clears the partitions that have done no harm, and chooses those to try next.
func (j *judge) advanceSearch() {
	s := j.search
	if len(s.strikes) == 0 {
		return
	}
	j.clearHarmless()
	most := 0
	for own := range maps.Values(s.strikes) {
		most = max(most, own.count)
	}
	// If all candidates have been cleared, the deaths were chance.
	if most == 0 || most < s.level || j.Now.Sub(s.lastStrike) >= suspicionLasts {
		*s = search{}
		return
	}
	j.due(j.Now.Add(poll))
	if most < suspicious {
		return
	}
	if most > s.level {
		s.level, s.trying, s.began = most, set{}, cmp.Or(s.began, j.Now)
		s.batch = (s.candidates().Len() + batches - 1) / batches
		// Before the last candidate is blamed, its holders must be seen to live without it.
		if s.candidates().Len() == 1 && !s.isControlled {
			s.trying = s.with(func(count int) bool { return count < most })
		}
	}
	if !s.trying.IsEmpty() {
		return
	}
	for p := range s.candidates().All() {
		if s.trying.Len() < s.batch {
			s.trying.Insert(p)
		}
	}
}

func (j *judge) clearHarmless() {
	s := j.search
	holders := map[int]*member{}
	for i, m := range j.live {
		for p := range m.served().All() {
			holders[p] = &j.live[i]
		}
	}
	for p, own := range s.strikes {
		switch holder := holders[p]; {
		case holder == nil:
			s.strikes[p] = strikes{count: own.count}
		case holder.UID != own.holder:
			s.strikes[p] = strikes{count: own.count, holder: holder.UID, since: j.Now}
		case holder.hasSettled(own.since):
			delete(s.strikes, p)
			s.isControlled = s.isControlled || s.trying.Has(p)
		}
	}
	s.trying = s.trying.Intersection(s.with(func(int) bool { return true }))
}

// served returns the partitions that a member is working on.
func (m member) served() set {
	served := m.row.Partitions.Intersection(m.Answer.Held).Difference(m.Pending)
	if m.Launcher {
		return served.Intersection(m.StillServes)
	}
	return served
}

// hasSettled reports whether a member has outlived the first reconciles of what it took up at some time.
func (m member) hasSettled(since time.Time) bool {
	lived, needed := m.UnchangedSince.Sub(since), m.Duration/2
	if m.Launcher {
		needed = max(needed, childSettles)
	}
	if m.Activity != nil && m.Activity.Queued > 0 {
		needed = max(needed, longestSettling)
	}
	return lived >= needed
}
