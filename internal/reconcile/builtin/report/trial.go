package report

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/signet-k8s/signet/internal/kube/managed"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// verdictAge bounds how long a change of a CRD's schema goes unnoticed.
const verdictAge = time.Minute

// verdict says what becomes of a condition that is written to a kind.
type verdict int

const (
	unknown verdict = iota
	// merged means that server-side apply tells the conditions apart by type.
	merged
	// atomicList means that whoever writes one condition owns them all, so that the operator's next apply would conflict.
	atomicList
	// dropped means that the kind keeps no conditions.
	dropped
)

// trial finds a kind's verdict by a dry run, which needs no right on its CRD.
type trial struct {
	dryRun *lifecycle.StatusPatcher
	last   atomic.Pointer[timedVerdict]
}

type timedVerdict struct {
	verdict
	at time.Time
}

func (t *trial) current() verdict {
	if last := t.last.Load(); last != nil && time.Since(last.at) < verdictAge {
		return last.verdict
	}
	return unknown
}

// judge returns unknown for an object that shows nothing about its kind, and cannot be shown to take a condition
// either.
func (t *trial) judge(
	ctx context.Context, whole *unstructured.Unstructured, condition metav1.Condition,
) (verdict, error) {
	if slices.Contains(objects.ConditionTypes(whole), "") {
		return unknown, nil
	}
	if known := t.current(); known != unknown {
		return known, nil
	}
	// A type that the object does not have yet makes Signet the owner of all that the write touches.
	condition.Type += "Trial"
	result := whole.DeepCopy()
	_, err := t.dryRun.SetCondition(ctx, result, condition)
	var found verdict
	switch entries := result.GetManagedFields(); {
	case errors.Is(err, lifecycle.ErrStatusUnsupported):
		found = dropped
	case err != nil:
		return unknown, err
	case len(managed.Owners(entries, managed.Condition(condition.Type))) > 0:
		found = merged
	case len(managed.Owners(entries, managed.Conditions)) > 0:
		found = atomicList
	default:
		return unknown, nil // Its managedFields have been cleared.
	}
	t.last.Store(&timedVerdict{found, time.Now()})
	return found, nil
}
