package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
)

// waits has the objects that would make a move wait now, by the cause. That is how a user tries out an expression.
type waits map[string]*waiting

type waiting struct {
	count int
	first string
}

// add looks at an object that is in scope. shard is the one that it is on now, if any.
func (w waits) add(obj *stamp.Object, shard string) {
	if obj.ResourceVersion == "" {
		return // A manifest has no status yet.
	}
	if busy, err := obj.Busy(); err != nil {
		w.count(obj, err.Error()+", so a move would wait")
	} else if busy {
		w.count(obj, "busyExpression is true, so a move would wait")
	}
	if shard == "" {
		return
	}
	if ready, err := obj.ReadyOn(shard); err != nil {
		w.count(obj, err.Error()+", so whatever moves after it would wait")
	} else if !ready {
		w.count(obj, "readyExpression is false, so whatever moves after it would wait")
	}
}

func (w waits) count(obj *stamp.Object, cause string) {
	if w[cause] == nil {
		w[cause] = &waiting{first: scan.Name(obj)}
	}
	w[cause].count++
}

func (w waits) warnings() (lines []string) {
	causes := slices.Sorted(maps.Keys(w))
	for _, cause := range causes[:min(len(causes), namedObjects)] {
		lines = append(lines, fmt.Sprintf("For %s, such as %s, %s.", text.Count(w[cause].count, "object"),
			w[cause].first, cause))
	}
	return lines
}
