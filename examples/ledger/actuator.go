package main

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/examples/ledger/api"
	"github.com/signet-k8s/signet/pkg/lifecycle"
	"github.com/signet-k8s/signet/pkg/shard"
)

// finalizer is named in ring.yaml too, so the webhook adds it when an Entry is created.
const finalizer = "ledger.example.com/posting"

var errPaused = errors.New("the Ledger is paused")

func setUp(member *shard.Member) error {
	c, live := member.GetClient(), member.GetAPIReader()
	actuator := &bookkeeper{
		owners: lifecycle.NewOwnerResolver(c, live),
		// The balance and the check for a pause hold only for the version of the Ledger that was read.
		ledgers: lifecycle.NewStatusPatcher(c, live).WithOptimisticLock(),
	}
	reconciler, err := lifecycle.New(member, &api.Entry{}, actuator, lifecycle.Options[*api.Entry]{
		Finalizer: finalizer,
		Owners:    []client.Object{&api.Ledger{}},
		// A Ledger's Entries share its partition, so this gives each Ledger one writer among all replicas.
		SerializeBy: (*api.Entry).GetNamespace,
		Workers:     8,
	})
	if err != nil {
		return err
	}
	return reconciler.Builder().Complete(shard.Guard(member, &api.Entry{}, reconciler))
}

// bookkeeper is the actuator. It knows nothing of sharding, finalizers or retries.
type bookkeeper struct {
	owners  *lifecycle.OwnerResolver
	ledgers *lifecycle.StatusPatcher
}

func (b *bookkeeper) Reconcile(ctx context.Context, entry *api.Entry) (lifecycle.Result, error) {
	err := b.edit(ctx, entry, func(amounts map[string]int32) { amounts[entry.Name] = entry.Spec.Amount })
	switch {
	case errors.Is(err, errPaused):
		return lifecycle.Result{Waiting: true}, nil
	case errors.Is(err, lifecycle.ErrOwnerNotFound):
		setPosted(entry, metav1.ConditionFalse, "NoLedger", "Create a Ledger named ledger in this namespace")
		return lifecycle.Result{Waiting: true}, nil
	case err != nil:
		setPosted(entry, metav1.ConditionFalse, "Failed", err.Error())
		return lifecycle.Result{}, err
	default:
		setPosted(entry, metav1.ConditionTrue, "Posted", "The Ledger has this amount")
		return lifecycle.Result{}, nil
	}
}

func (b *bookkeeper) Delete(ctx context.Context, entry *api.Entry) (lifecycle.DeleteResult, error) {
	err := b.edit(ctx, entry, func(amounts map[string]int32) { delete(amounts, entry.Name) })
	switch {
	case errors.Is(err, errPaused):
		return lifecycle.DeleteResult{}, nil
	case errors.Is(err, lifecycle.ErrOwnerNotFound):
		return lifecycle.DeleteResult{Release: true}, nil
	default:
		return lifecycle.DeleteResult{Release: true}, err
	}
}

// edit reads the Ledger uncached, because the cache may not have the previous Entry's write yet.
func (b *bookkeeper) edit(ctx context.Context, entry *api.Entry, change func(amounts map[string]int32)) error {
	before := &api.Ledger{}
	if err := b.owners.GetLive(ctx, entry, before); err != nil {
		return err
	}
	if lifecycle.IsPaused(before) {
		return errPaused
	}
	ledger := before.DeepCopy()
	if ledger.Status.Entries == nil {
		ledger.Status.Entries = map[string]int32{}
	}
	change(ledger.Status.Entries)
	ledger.Status.Balance = 0
	for _, amount := range ledger.Status.Entries {
		ledger.Status.Balance += int64(amount)
	}
	return b.ledgers.Patch(ctx, before, ledger)
}

func setPosted(entry *api.Entry, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&entry.Status.Conditions, metav1.Condition{
		Type: "Posted", Status: status, Reason: reason, Message: message, ObservedGeneration: entry.Generation,
	})
}
