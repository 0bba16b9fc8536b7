package sharding

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

var sharingSpec = strings.Replace(ringSpec, "{resource: secrets,", "{resource: secrets, whenUnowned: Share,", 1)

// awaitSecrets waits until a replica's cache has exactly those Secrets, each given as its name and value.
func (s scope) awaitSecrets(r *replica, want ...string) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		var list corev1.SecretList
		if err := r.GetClient().List(s.t.Context(), &list, client.InNamespace(s.Name)); err != nil {
			return err
		}
		var got []string
		for _, secret := range list.Items {
			got = append(got, secret.Name+string(secret.Data["value"]))
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("%s has the Secrets %q, want %q", r.name, got, want)
		}
		return nil
	})
}

func TestAnUnownedObjectIsEveryMembersInputAndNobodysWork(t *testing.T) {
	t.Parallel()
	s, log := newScope(t), &journal{}
	s.StartRing(sharingSpec)
	roots := s.fill()
	s.dependentOf(roots[0])
	last := s.dependentOf(roots[11])
	input := &corev1.Secret{ObjectMeta: s.Meta("input")}
	s.Create(input)
	start := func(name string) *replica {
		r := s.newReplica(name, cluster.Config, ctrl.Options{})
		s.join(r, s.electIn(s.Name))
		// No update passes this predicate, because a Secret has no generation.
		testbed.Must(t, ctrl.NewControllerManagedBy(r.Member).
			For(&corev1.Secret{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Complete(shard.Guard(r.Member, &corev1.Secret{},
				reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
					log.add(name + " " + req.Name)
					log.add(req.Name)
					return ctrl.Result{}, nil
				}))))
		return s.run(r)
	}
	a := start("a")
	s.settle(a)
	s.awaitSecrets(a, "0", "11", "input")
	b := start("b")
	s.settle(a, b)
	s.Patch(input, `{"stringData":{"value":"=edited"}}`)
	s.awaitSecrets(a, "0", "input=edited")
	s.awaitSecrets(b, "11", "input=edited")
	testbed.Equal(t, "the input's labels", len(input.Labels), 0)
	testbed.Equal(t, "the reconciles of the input", log.count("input"), 0)

	input.OwnerReferences = last.OwnerReferences
	testbed.Must(t, s.Client.Update(t.Context(), input))
	log.await(t, "b input", 1)
	s.awaitSecrets(a, "0")
	testbed.Equal(t, "a's reconciles of what has become b's", log.count("a input"), 0)

	s.Create(&corev1.Secret{ObjectMeta: s.Meta("later")})
	s.awaitSecrets(a, "0", "later")
	testbed.Must(t, b.stop())
	s.awaitSecrets(a, "0", "11", "input=edited", "later")
	// With no Ring, an input is work like any other object.
	testbed.Must(t, s.Client.Delete(t.Context(), s.Ring()))
	log.await(t, "a later", 1)
}
