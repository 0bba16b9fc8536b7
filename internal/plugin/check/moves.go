package check

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
)

// moves follows, from scan to scan, the objects that have a partition and wait for other stamps. The backfill is
// rate-limited, so how long one of them waits says nothing. What shows a fault is a drain that stays unanswered, or
// a backfill that advances none of them.
type moves struct {
	// at is when the scan began, and advanced when one last found that some move had taken a step.
	at, advanced time.Time
	// steps counts the steps that were seen, in all scans.
	steps int
	// counts is the server's message while it is InProgress. A change shows that the backfill is at work on other
	// objects, as when it reads a great many to find the few of one key.
	counts string
	byUID  map[types.UID]move
}

type move struct {
	stage stage
	// since is when it was first seen at that stage.
	since time.Time
}

// stage is what each step of a move changes.
type stage struct {
	partition, shard string
	drain            string
	// unanswered is whether the holder has yet to let go.
	unanswered bool
}

func stageOf(rules *stamp.Rules, obj *stamp.Object) stage {
	return stage{
		partition: obj.Labels[rules.PartitionLabel], shard: obj.Labels[rules.ShardLabel],
		drain: obj.Labels[rules.DrainLabel], unanswered: rules.DrainRequested(obj.Labels),
	}
}

func newMoves(ring *v1alpha1.Ring, at time.Time) *moves {
	m := &moves{at: at, advanced: at, byUID: map[types.UID]move{}}
	if c := ringstatus.Current(ring, v1alpha1.ConditionBackfilled); c != nil && c.Reason == v1alpha1.ReasonInProgress {
		m.counts = c.Message
	}
	return m
}

// follow carries over what the previous scan knew. A move that this scan lacks has ended.
func (m *moves) follow(previous *moves) {
	m.steps = previous.steps
	for uid, before := range previous.byUID {
		if now, moving := m.byUID[uid]; moving && now.stage == before.stage {
			m.byUID[uid] = before
		} else {
			m.steps++
		}
	}
	if m.counts != "" && previous.counts != "" && m.counts != previous.counts {
		m.steps++
	}
	if m.steps == previous.steps {
		m.advanced = previous.advanced
	}
}

// stuck reports whether a move has gone without an answer, or all moves without a step, for that long.
func (m *moves) stuck(one move, patience time.Duration) bool {
	if one.stage.unanswered {
		return m.at.Sub(one.since) >= patience
	}
	return m.at.Sub(m.advanced) >= patience
}

// undecided reports whether some move that waited at the deadline has neither advanced nor been found stuck.
func (m *moves) undecided(deadline time.Time, patience time.Duration) bool {
	for _, one := range m.byUID {
		since := m.advanced
		if one.stage.unanswered {
			since = one.since
		}
		if !since.After(deadline) && !m.stuck(one, patience) {
			return true
		}
	}
	return false
}
