package backfill

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/signet-k8s/signet/internal/contest"
	"github.com/signet-k8s/signet/internal/stamp"
)

// stampBackoff lets a move go ahead unhindered: it takes up to three writes towards one goal. The
// longest wait is short because an object without its stamps has no worker.
var stampBackoff = contest.Backoff{Free: 3, First: time.Second, Longest: 2 * time.Minute}

// errNoEffect means that the API server accepted a patch, but admission undid it.
var errNoEffect = errors.New("the patch had no effect")

// postponed is a write that is put off because it has had to be made too often.
type postponed struct {
	wait      time.Duration
	contested bool
}

func (postponed) Error() string { return "another writer keeps undoing the patch" }

func stampWrite(obj *stamp.Object, goal stamp.Goal) contest.Write {
	return contest.Write{Object: keyOf(obj).String(), Goal: string(obj.UID) + goal.Summary()}
}

// awaitTurn returns a postponed error if the object's stamps may not be written yet.
func (r *runner) awaitTurn(ctx context.Context, obj *stamp.Object, goal stamp.Goal, step stamp.Step) error {
	write := stampWrite(obj, goal)
	wait, contested := r.contests.Wait(write)
	if contested {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		fields := obj.Differences(step.Meta)
		r.contests.Report(write, contest.Contest{Field: strings.Join(fields, " and "), Writer: r.objects.OtherWriter(ctx, obj, fields[0])})
	}
	if wait > 0 {
		return postponed{wait, contested}
	}
	return nil
}

// tookEffect looks only at the fields that were patched. Admission is free to change the others.
func tookEffect(before, stored *stamp.Object, m stamp.Metadata) bool {
	patched := before.Differences(m)
	return !slices.ContainsFunc(stored.Differences(m), func(field string) bool { return slices.Contains(patched, field) })
}
