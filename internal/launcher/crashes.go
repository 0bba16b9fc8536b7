package launcher

import (
	"time"

	"github.com/signet-k8s/signet/internal/kube/request"
)

const (
	firstBackOff, longestBackOff = 500 * time.Millisecond, 30 * time.Second
	// A child that has run for recoveredAfter counts as working. A failure then is a first one, unless the last was
	// within forgottenAfter.
	recoveredAfter, forgottenAfter = 10 * time.Second, 5 * time.Minute
	// crashesUntilProblem is how many failures in a row are the member's problem.
	crashesUntilProblem = 3
	// A member whose child has never worked loses its partitions, and then runs no child that could show a recovery.
	// So the problem lapses, for another try. Each try restarts other members' children, so they grow rarer.
	shortestProblem, longestProblem = 20 * time.Second, 5 * time.Minute
)

// crashes are the child's failures in a row. The zero value is none.
type crashes struct {
	count       int
	first, last time.Time
	cause       string
	// failing is whether no child has worked since the last.
	failing bool
	// worked is whether any child of this launcher ever has. If so, an object is the likelier cause of a failure,
	// and handing the share on would bring down one member's child after another.
	worked bool
}

// add records a failure, and returns how long to wait before the next start.
func (c *crashes) add(now time.Time, cause string) time.Duration {
	if c.count == 0 || (!c.failing && now.Sub(c.last) >= forgottenAfter) {
		c.count, c.first = 0, now
	}
	c.count, c.last, c.cause, c.failing = c.count+1, now, cause, true
	return c.backOff(longestBackOff)
}

func (c *crashes) backOff(limit time.Duration) time.Duration {
	return min(firstBackOff<<min(c.count-1, 16), limit)
}

// running notes that the child has been running for that long.
func (c *crashes) running(age time.Duration) {
	if age >= recoveredAfter {
		c.failing, c.worked = false, true
	}
}

func (c *crashes) sentence() string {
	return "The child keeps failing: " + c.cause + ", so see the member's log"
}

// failures returns what the member should report.
func (c *crashes) failures(now time.Time) []request.Failure {
	if !c.failing || c.count < crashesUntilProblem ||
		now.Sub(c.last) >= max(4*c.backOff(longestProblem/4), shortestProblem) {
		return nil
	}
	return []request.Failure{
		{Problem: request.Problem{Sentence: c.sentence(), WithObjects: c.worked}, First: c.first, Last: now},
	}
}
