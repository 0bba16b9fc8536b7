//go:build chaos

package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/chaos/history"
)

// ringStrike is a strike on one Ring, or on its members.
type ringStrike func(ctx context.Context, s *stage, r *ring, dice *rand.Rand) (target string, err error)

func in(name string, hit ringStrike) strike {
	return func(ctx context.Context, s *stage, dice *rand.Rand) (string, error) {
		return hit(ctx, s, s.ring(name), dice)
	}
}

func inAnyRing(hit ringStrike) strike {
	return func(ctx context.Context, s *stage, dice *rand.Rand) (string, error) {
		return hit(ctx, s, pick(dice, s.rings), dice)
	}
}

func onRing(harm func(context.Context, *stage, *ring, *v1alpha1.Ring, *rand.Rand) error) ringStrike {
	return func(ctx context.Context, s *stage, r *ring, dice *rand.Rand) (string, error) {
		if !r.busy.TryLock() {
			return "", errNoTarget
		}
		defer r.busy.Unlock()
		live := &v1alpha1.Ring{}
		if err := s.Client.Get(ctx, client.ObjectKey{Name: r.name}, live); err != nil {
			return "", err
		}
		return r.name, harm(ctx, s, r, live, dice)
	}
}

// deleteLease and deleteStatus keep to a documented limit: a working member must be on record, in
// its Lease or in the table, for as long as its last renewal is good.
func deleteLease(ctx context.Context, s *stage, r *ring, live *v1alpha1.Ring, dice *rand.Rand) error {
	if len(live.Status.Members) == 0 {
		return errNoTarget
	}
	defer func() { r.leaseDeleted = time.Now() }()
	return s.remove(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.leaseNamespace, Name: pick(dice, live.Status.Members).Name},
	})
}

func deleteStatus(ctx context.Context, s *stage, r *ring, live *v1alpha1.Ring, _ *rand.Rand) error {
	if live.Status.Epoch == 0 || time.Since(r.leaseDeleted) < leaseDuration {
		return errNoTarget
	}
	return s.Client.Status().Patch(ctx, live, client.RawPatch(types.MergePatchType, []byte(`{"status":null}`)))
}

func deleteWebhookConfiguration(ctx context.Context, s *stage, r *ring, _ *v1alpha1.Ring, _ *rand.Rand) error {
	return s.remove(ctx, &admissionregistrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: r.name + ".signet.dev"},
	})
}

func editRing(ctx context.Context, s *stage, r *ring, live *v1alpha1.Ring, _ *rand.Rand) error {
	r.key = 1 - r.key
	edited := live.DeepCopy()
	edited.Spec.Resources[0].KeyExpression = r.manifest().Spec.Resources[0].KeyExpression
	return s.Client.Patch(ctx, edited, client.MergeFrom(live))
}

// recreateRing deletes a Ring, and creates it again as soon as it has gone.
func recreateRing(ctx context.Context, s *stage, r *ring, _ *rand.Rand) (string, error) {
	if !r.busy.TryLock() {
		return "", errNoTarget
	}
	old := r.manifest()
	if err := errors.Join(s.Client.Get(ctx, client.ObjectKeyFromObject(old), old), s.Client.Delete(ctx, old)); err != nil {
		r.busy.Unlock()
		return "", err
	}
	r.unedited = nil // Every object loses its stamps, and gets them again.
	s.faults.Go(func() {
		defer r.busy.Unlock()
		// Faults go on striking the servers that have to take the stamps off.
		for deadline := time.Now().Add(5 * time.Minute); sleep(ctx, 250*time.Millisecond); {
			live := &v1alpha1.Ring{}
			err := s.Client.Get(ctx, client.ObjectKeyFromObject(old), live)
			switch {
			case err == nil && live.UID != old.UID:
				s.history.Add(history.Record{Type: history.Replaced, Name: r.name})
				return
			case time.Now().After(deadline):
				s.t.Errorf("Ring %s was not re-created: error %v, status %+v", r.name, err, live.Status)
				return
			case apierrors.IsNotFound(err):
				_ = s.Client.Create(ctx, r.manifest()) // The next read tells.
			}
		}
	})
	return r.name, nil
}
