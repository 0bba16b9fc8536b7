package launcher

import (
	"time"

	"github.com/signet-k8s/signet/internal/kube/request"
)

// obstacle is something that keeps a running child from working. The zero value is none.
type obstacle struct {
	sentence string
	since    time.Time
}

// next takes what is in the way now, if anything.
func (o obstacle) next(sentence string, now time.Time) obstacle {
	if sentence == o.sentence {
		return o
	}
	return obstacle{sentence, now}
}

func (o obstacle) failures(now time.Time) []request.Failure {
	if o.sentence == "" {
		return nil
	}
	return []request.Failure{{Problem: request.Problem{Sentence: o.sentence}, First: o.since, Last: now}}
}

const outputBlocked = "Nobody reads the container's log, so the child blocks when it writes"

// standsByPrefix begins the sentence of a child that waits for an unsharded version to end.
const standsByPrefix = "The child stands by, because its leader-election Lease is held by "
