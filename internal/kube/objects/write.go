package objects

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/managed"
	"github.com/signet-k8s/signet/internal/kube/notfound"
	"github.com/signet-k8s/signet/internal/stamp"
)

// ConditionError is Stamp's error if it failed before it came to patch the metadata.
type ConditionError struct{ error }

func (e ConditionError) Unwrap() error { return e.error }

// Stamp writes a step, and returns what the API server stored, which admission may have changed. It
// fails with a conflict if the object changed since it was read, and with a HeldError as Check does.
func (c *Client) Stamp(ctx context.Context, obj *stamp.Object, step stamp.Step) (_ *stamp.Object, err error) {
	// The labels go last, because they are what finds the object again if this is cut short.
	for _, conditionType := range step.RemoveConditions {
		obj, err = c.RemoveCondition(ctx, obj, conditionType, step.Optional)
		if err != nil {
			return nil, ConditionError{err}
		}
	}
	if err := c.Check(ctx, obj, step); err != nil {
		return nil, err
	}
	obj, err = c.shareLabels(ctx, obj, step.KeepLabels)
	if err != nil {
		return nil, err
	}
	patch, err := obj.MergePatch(step.Meta)
	if err != nil {
		return nil, err
	}
	stored, err := c.patch(ctx, obj, types.MergePatchType, patch)
	if err != nil {
		return nil, err
	}
	// An operator could not remove its finalizer by server-side apply while Signet was one of its owners.
	var operators []fieldpath.Path
	for _, finalizer := range stored.Finalizers {
		if !strings.HasSuffix(finalizer, v1alpha1.ObjectFinalizer("")) {
			operators = append(operators, managed.Finalizer(finalizer))
		}
	}
	stored, err = c.disclaim(ctx, obj, stored, operators...)
	if err != nil {
		return nil, err
	}
	return Convert(obj.Resource, stored)
}

// RemoveFinalizer takes a finalizer off a deleted object. It is no error if the object has gone.
func (c *Client) RemoveFinalizer(ctx context.Context, obj *stamp.Object, finalizer string) error {
	return notfound.Ignore(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		m := obj.Metadata()
		m.Finalizers = slices.DeleteFunc(m.Finalizers, func(name string) bool { return name == finalizer })
		_, err := c.Stamp(ctx, obj, stamp.Step{Meta: m})
		if !apierrors.IsConflict(err) {
			return err
		}
		latest, readErr := c.Get(ctx, obj.ID())
		if latest == nil || latest.UID != obj.UID {
			return readErr
		}
		obj = latest
		return err
	}), obj.Name)
}

func (c *Client) patch(
	ctx context.Context, obj *stamp.Object, patchType types.PatchType, patch []byte, subresource ...string,
) (*metav1.PartialObjectMetadata, error) {
	target, err := c.Target(ctx, obj.Resource)
	if err != nil {
		return nil, err
	}
	return c.metadata.Resource(target.GroupVersionResource).Namespace(obj.Namespace).
		Patch(ctx, obj.Name, patchType, patch, metav1.PatchOptions{FieldManager: FieldManager}, subresource...)
}

// disclaim ends Signet's ownership of some fields of an object, given as it was last stored, and returns it as it then
// is.
func (c *Client) disclaim(
	ctx context.Context, obj *stamp.Object, stored *metav1.PartialObjectMetadata, fields ...fieldpath.Path,
) (*metav1.PartialObjectMetadata, error) {
	if len(fields) == 0 {
		return stored, nil
	}
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		entries, changed := managed.Without(stored.ManagedFields, FieldManager, fields...)
		if !changed {
			return nil
		}
		patch, err := json.Marshal(metav1.PartialObjectMetadata{
			ObjectMeta: metav1.ObjectMeta{ResourceVersion: stored.ResourceVersion, ManagedFields: entries},
		})
		if err != nil {
			return err
		}
		latest, err := c.patch(ctx, obj, types.MergePatchType, patch)
		// The write that made Signet an owner has just woken the object's operator, so a conflict is likely.
		if apierrors.IsConflict(err) {
			var readErr error
			latest, readErr = c.getMetadata(ctx, obj)
			if readErr != nil {
				return readErr
			}
		}
		if latest != nil {
			stored = latest
		}
		return err
	})
	return stored, err
}

// getMetadata reads an object again, with the managedFields that Convert drops.
func (c *Client) getMetadata(ctx context.Context, obj *stamp.Object) (*metav1.PartialObjectMetadata, error) {
	return c.metadata.Resource(obj.Resource.GroupVersionResource).Namespace(obj.Namespace).
		Get(ctx, obj.Name, metav1.GetOptions{})
}
