package plan

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/stamp"
)

const dryRunsAtOnce = 8

// Held is an object that the backfill would not patch.
type Held struct {
	Object string `json:"object"`
	Reason string `json:"reason"`
	WayOn  string `json:"wayOn"`
}

// heldFinder finds the objects that the backfill would hold back, by the same dry runs.
type heldFinder struct {
	// objects is nil if there is no cluster.
	objects *objects.Client
	workers errgroup.Group

	mu    sync.Mutex
	count int
	first []Held
	// failed has the first error of each resource. The other objects of that resource are then left untried.
	failed map[*stamp.Resource]error
}

func newHeldFinder(client *objects.Client) *heldFinder {
	f := &heldFinder{objects: client, failed: map[*stamp.Resource]error{}}
	f.workers.SetLimit(dryRunsAtOnce)
	return f
}

func (f *heldFinder) add(ctx context.Context, result scan.Result) {
	f.mu.Lock()
	skip := f.objects == nil || !result.Optional || f.failed[result.Object.Resource] != nil
	f.mu.Unlock()
	if skip {
		return
	}
	f.workers.Go(func() error {
		f.record(result.Object, f.objects.Check(ctx, result.Object, stamp.Step{Meta: result.Desired, Optional: true}))
		return nil
	})
}

func (f *heldFinder) record(obj *stamp.Object, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	held, isHeld := errors.AsType[objects.HeldError](err)
	switch {
	case isHeld:
		f.count++
		f.first = append(f.first, Held{scan.Name(obj), held.Why, held.WayOn})
		slices.SortFunc(f.first, func(a, b Held) int { return strings.Compare(a.Object, b.Object) })
		f.first = f.first[:min(len(f.first), namedObjects)]
	case err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
		f.failed[obj.Resource] = cmp.Or(f.failed[obj.Resource], err)
	}
}

// finish waits for the dry runs, and puts their results into a plan.
func (f *heldFinder) finish(plan *Ring, resources []*stamp.Resource) {
	_ = f.workers.Wait() // record has their errors.
	plan.Held, plan.FirstHeld = f.count, f.first
	for _, res := range resources {
		if err := f.failed[res]; err != nil {
			plan.Warnings = append(plan.Warnings, "Some "+res.GroupResource().String()+
				" may be held back. The dry run that would show it failed: "+objects.Describe(err))
		}
	}
}
