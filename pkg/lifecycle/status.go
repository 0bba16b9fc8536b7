package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ErrStatusUnsupported means that the kind has no status subresource, or does not keep a list of conditions.
// Trying again will not help.
var ErrStatusUnsupported = errors.New("the kind cannot hold this status")

// StatusPatcher writes the changes to an object's status, and no more.
//
// Built-in kinds get a strategic merge patch. Custom resources refuse those, so their conditions are
// merged by type in the client and sent as a merge patch under an optimistic lock. Either way other
// writers' conditions survive, nothing is sent when nothing changed, and a write to an object that
// has been deleted, or deleted and re-created, fails as not found.
//
// In a merge patch, a changed list other than conditions is replaced whole. The few built-in kinds whose
// conditions do not merge by type, such as CertificateSigningRequest, are treated as custom resources.
// "Built-in" means known to the client-go that the program is built with.
type StatusPatcher struct {
	client client.Client
	live   client.Reader
	strict bool
}

// NewStatusPatcher takes a manager's client and its API reader.
func NewStatusPatcher(c client.Client, live client.Reader) *StatusPatcher {
	return &StatusPatcher{client: c, live: live}
}

// WithOptimisticLock returns a patcher that does not merge with a newer version of the object, but
// fails with a conflict. Use it where the status would be wrong for a newer version.
func (p *StatusPatcher) WithOptimisticLock() *StatusPatcher {
	return &StatusPatcher{client: p.client, live: p.live, strict: true}
}

// Patch writes what differs between the statuses of before, as it was read, and after. If that takes
// a write, after becomes the object as the API server now has it, as with a client's Patch.
func (p *StatusPatcher) Patch(ctx context.Context, before, after client.Object) error {
	if _, metadataOnly := after.(*metav1.PartialObjectMetadata); metadataOnly {
		return nil
	}
	kind, err := p.client.GroupVersionKindFor(after)
	if err != nil {
		return err
	}
	from, err := statusOf(before, kind)
	if err != nil {
		return err
	}
	to, err := statusOf(after, kind)
	if err != nil || reflect.DeepEqual(from, to) {
		return err
	}
	if before.GetUID() == "" || before.GetResourceVersion() == "" {
		return errors.New("the object has no UID or no resourceVersion: read it before patching its status")
	}

	var saved *unstructured.Unstructured
	if example, builtIn := builtInExample(kind); builtIn && mergesConditions(example) {
		saved, err = p.patchStrategic(ctx, kind, before, example, from, to)
	} else {
		saved, err = p.patchMerge(ctx, kind, before, from, to)
	}
	if err != nil {
		return err
	}
	for _, condition := range changedConditions(from.conditions(), to.conditions()) {
		if indexOfType(unstructuredStatus(saved).conditions(), conditionType(condition)) < 0 {
			return fmt.Errorf("%w: the API server drops the status.conditions of a %s", ErrStatusUnsupported, kind.Kind)
		}
	}
	return overwrite(after, saved)
}

// overwrite replaces all of obj with saved. With the new resourceVersion alone, obj's next write would
// pass its optimistic lock and undo what others wrote in between.
func overwrite(obj client.Object, saved *unstructured.Unstructured) error {
	if u, ok := obj.(runtime.Unstructured); ok {
		u.SetUnstructuredContent(saved.Object)
		return nil
	}
	reflect.ValueOf(obj).Elem().SetZero()
	return runtime.DefaultUnstructuredConverter.FromUnstructured(saved.Object, obj)
}

func (p *StatusPatcher) patchStrategic(
	ctx context.Context, kind schema.GroupVersionKind, obj client.Object, example runtime.Object, from, to status,
) (*unstructured.Unstructured, error) {
	precondition := metav1.ObjectMeta{UID: obj.GetUID()}
	if p.strict {
		precondition.ResourceVersion = obj.GetResourceVersion()
	}
	patch, err := strategicPatch(precondition, example, from, to)
	if err != nil {
		return nil, err
	}
	saved, err := p.send(ctx, kind, obj, types.StrategicMergePatchType, patch)
	// If the object was re-created, the API server refuses the patch as an attempt to change its UID.
	if apierrors.IsInvalid(err) || apierrors.IsConflict(err) {
		if _, gone := p.reread(ctx, kind, obj); apierrors.IsNotFound(gone) {
			return nil, gone
		}
	}
	return saved, err
}

func (p *StatusPatcher) patchMerge(
	ctx context.Context, kind schema.GroupVersionKind, obj client.Object, from, to status,
) (saved *unstructured.Unstructured, err error) {
	current, version := from, obj.GetResourceVersion()
	var completed, again bool
	err = retry.OnError(retry.DefaultRetry, func(error) bool { return again }, func() error {
		again = false
		patch, err := mergePatch(version, current, from, to)
		if err != nil {
			return err
		}
		saved, err = p.send(ctx, kind, obj, types.MergePatchType, patch)
		// A typed object reads a missing field as zero, so the patch may lack a required field whose value is zero.
		incomplete := !completed && apierrors.HasStatusCause(err, metav1.CauseTypeFieldValueRequired)
		if !incomplete && !apierrors.IsConflict(err) {
			return err
		}
		latest, readErr := p.reread(ctx, kind, obj)
		if readErr != nil {
			return readErr
		}
		current = unstructuredStatus(latest)
		if !p.strict {
			version = latest.GetResourceVersion()
		}
		if incomplete {
			from, completed = onlyStored(from, current), true
		}
		again = incomplete || !p.strict
		return err
	})
	return saved, err
}

func (p *StatusPatcher) send(
	ctx context.Context, kind schema.GroupVersionKind, obj client.Object, patchType types.PatchType, patch []byte,
) (*unstructured.Unstructured, error) {
	saved := named(kind, obj)
	err := p.client.Status().Patch(ctx, saved, client.RawPatch(patchType, patch))
	// The API server answers 404 for a missing subresource and for a missing object, so a read must tell which.
	if apierrors.IsNotFound(err) {
		_, err = p.reread(ctx, kind, obj)
		if err == nil {
			err = fmt.Errorf("%w: %s has no status subresource", ErrStatusUnsupported, kind.Kind)
		}
	}
	return saved, err
}

// reread reads the same object again. Another object of the same name counts as not found.
func (p *StatusPatcher) reread(
	ctx context.Context, kind schema.GroupVersionKind, obj client.Object,
) (*unstructured.Unstructured, error) {
	latest := named(kind, obj)
	if err := p.live.Get(ctx, client.ObjectKeyFromObject(obj), latest); err != nil {
		return nil, err
	}
	if latest.GetUID() != obj.GetUID() {
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: kind.Kind}, obj.GetName())
	}
	return latest, nil
}

func named(kind schema.GroupVersionKind, obj client.Object) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kind)
	u.SetNamespace(obj.GetNamespace())
	u.SetName(obj.GetName())
	return u
}
