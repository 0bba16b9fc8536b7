//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// forbidListing takes a member's right to list away, mostly for long enough that it says so. No signal
// strikes the member meanwhile, since a process that starts without its rights exits.
func forbidListing(ctx context.Context, s *stage, of *ring, dice *rand.Rand) (string, error) {
	r, span := pick(dice, of.members), between(dice, 2*leaseDuration, 4*leaseDuration)
	p := r.claim()
	if p == nil {
		return "", errNoTarget
	}
	if !hasJoined(p.Process) {
		p.doomed.Unlock()
		return "", errNoTarget
	}
	s.faults.Go(func() {
		defer p.doomed.Unlock()
		before := r.link.forbidden.Load()
		err := s.allowListing(ctx, of.leaseNamespace, r.name, false)
		if err == nil {
			// A member lists only when it gains partitions or cannot resume a watch.
			r.link.expireWatches(span)
			sleep(ctx, span)
			err = testbed.Wait(ctx, func() error {
				if r.link.forbidden.Load() > before {
					return nil
				}
				r.link.expireWatches(time.Second) // Another fault has kept it from the API server.
				return errors.New("no request was forbidden")
			})
		}
		if err := errors.Join(err, s.allowListing(ctx, of.leaseNamespace, r.name, true)); err != nil && ctx.Err() == nil {
			s.t.Errorf("forbidding %s to list: %v", r.name, err)
		}
	})
	return p.name, nil
}

// allowListing gives or takes a member's right to list, and waits until the API server goes by that.
func (s *stage) allowListing(ctx context.Context, namespace, member string, allow bool) error {
	return testbed.Wait(ctx, func() error {
		binding := &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: "chaos-list-" + member},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "chaos-list"},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: member}},
		}
		var err error
		if allow {
			err = client.IgnoreAlreadyExists(s.Client.Create(ctx, binding))
		} else {
			err = client.IgnoreNotFound(s.Client.Delete(ctx, binding))
		}
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + namespace + ":" + member, ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: "list", Resource: "secrets",
			},
		}}
		if err := errors.Join(err, s.Client.Create(ctx, review)); err != nil {
			return err
		}
		if review.Status.Allowed != allow {
			return fmt.Errorf("the right of %s to list has not changed", member)
		}
		return nil
	})
}
