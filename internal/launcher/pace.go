package launcher

import (
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// sliceWork is how long the next holder should need for one slice, and so about how long its own edits wait.
const sliceWork = time.Second

// pace gives a loss up in slices. A controller queues gained objects as it does edits, so one that got all of them at
// once would be deaf to edits for a whole pass. The zero value is a loss that has not begun.
type pace struct {
	began time.Time
	// next is when the next holder should have caught up with the slices so far.
	next time.Time
	// work is how long a child needs for the objects of those slices, and partitions counts theirs.
	work       time.Duration
	partitions int
}

// slice returns the part of a loss to give up now. After limit, that is all of it.
func (p pace) slice(lost v1alpha1.PartitionSet, now time.Time, limit time.Duration) (part v1alpha1.PartitionSet) {
	if p.isOver(now, limit) {
		return lost
	}
	// The first slices may have been lighter than the rest, so each is at most as large as those together.
	count := p.partitions
	if p.work > sliceWork {
		count = int(time.Duration(p.partitions) * sliceWork / p.work)
	}
	for partition := range lost.All() {
		if part.Len() < max(count, 1) {
			part.Insert(partition)
		}
	}
	return part
}

func (p pace) isOver(now time.Time, limit time.Duration) bool {
	return limit == 0 || (!p.began.IsZero() && now.Sub(p.began) >= limit)
}

func (p pace) waits(now time.Time, limit time.Duration) bool {
	return now.Before(p.next) && !p.isOver(now, limit)
}

// gave notes a slice. givers is how many members are giving partitions up, perhaps all to the same one.
func (p *pace) gave(now time.Time, partitions int, work time.Duration, givers int) {
	p.partitions += partitions
	p.work += work
	p.next = now.Add(work * time.Duration(max(givers, 1)))
}
