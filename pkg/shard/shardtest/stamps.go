package shardtest

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/stamp"
)

// partitionOf waits until an object has the partition that it should have, and returns that.
func (s *server) partitionOf(
	ctx context.Context, kind schema.GroupKind, key client.ObjectKey,
) (partition int, _ error) {
	entry := s.rings.Get(s.ring.Name)
	if entry == nil || s.process.checkRunning() != nil {
		return 0, errClosed
	}
	rules := entry.Stamper()
	i := slices.IndexFunc(rules.Resources, func(res *stamp.Resource) bool {
		return res.GroupVersionKind().GroupKind() == kind
	})
	if i < 0 {
		return 0, fmt.Errorf("%s is not one of the Ring's resources", kind)
	}
	id := rules.Resources[i].ID(key.Namespace, key.Name)
	if id.Resource.Namespaced {
		namespace := &corev1.Namespace{}
		if err := s.client.Get(ctx, client.ObjectKey{Name: key.Namespace}, namespace); err != nil {
			return 0, fmt.Errorf("reading the namespace of %s: %w", id, err)
		}
		if !rules.NamespaceInScope(namespace.Name, namespace.Labels) {
			return 0, fmt.Errorf("%s has no holder: the Ring does not cover its namespace", id)
		}
	}
	err := await(ctx, func(ctx context.Context) error {
		obj, err := s.objects.Get(ctx, id)
		if err != nil {
			return err
		} else if obj == nil {
			return permanent{fmt.Errorf("%s does not exist", id)}
		}
		goal, err := rules.Goal(obj,
			rules.ReadOwners(func(id stamp.ID) (*stamp.Object, error) { return s.objects.Get(ctx, id) }))
		if err != nil {
			return err
		} else if !goal.InScope {
			return permanent{
				fmt.Errorf("%s has no holder: it has no owner in the Ring, or the Ring's objectSelector leaves it out", id),
			}
		}
		if step := rules.Next(obj, goal); step.Draining || !obj.Carries(step.Meta) {
			return fmt.Errorf("%s is still waiting for its stamps, or for its holder to let go", id)
		}
		place, _ := rules.PlaceOf(obj.Labels)
		partition = place.Partition
		return nil
	})
	return partition, err
}

// unstamp takes the Ring's stamps off every object.
func (s *server) unstamp(ctx context.Context) error {
	if s.rings == nil {
		return nil
	}
	entry := s.rings.Get(s.ring.Name)
	if entry == nil {
		return nil
	}
	for _, res := range entry.Rules.Resources {
		err := s.objects.EachMetadata(ctx, res, "", "", func(obj *stamp.Object) (err error) {
			if entry.Rules.HasStamps(obj) {
				_, err = s.objects.Stamp(ctx, obj, stamp.Unstamp(obj, []stamp.Stamper{entry.Stamper()}))
			}
			return client.IgnoreNotFound(err)
		})
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("taking the stamps off %s: %w", res.GroupResource(), err)
		}
	}
	return nil
}
