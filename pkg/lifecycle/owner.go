package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/notfound"
)

// ErrOwnerNotFound means that an object has no reference to that kind, or that what it refers to is
// gone. Another object of the same name is not its owner.
var ErrOwnerNotFound = errors.New("owner not found")

// OwnerResolver follows ownerReferences by group, kind, name and UID.
type OwnerResolver struct {
	client client.Client
	live   client.Reader
}

// NewOwnerResolver takes a manager's client and its API reader.
func NewOwnerResolver(c client.Client, live client.Reader) *OwnerResolver {
	return &OwnerResolver{client: c, live: live}
}

// Get reads the dependent's owner of owner's kind into owner, preferring its controller. A cache may
// not have a new owner yet, so use GetLive before anything that cannot be undone.
func (r *OwnerResolver) Get(ctx context.Context, dependent, owner client.Object) error {
	return r.get(ctx, r.client, dependent, owner)
}

// GetLive is like Get, but reads from the API server.
func (r *OwnerResolver) GetLive(ctx context.Context, dependent, owner client.Object) error {
	return r.get(ctx, r.live, dependent, owner)
}

func (r *OwnerResolver) get(ctx context.Context, reader client.Reader, dependent, owner client.Object) error {
	references, err := r.references(dependent, owner)
	if err != nil {
		return err
	}
	err = fmt.Errorf("%w: no ownerReference has that kind", ErrOwnerNotFound)
	for _, ref := range references {
		// The read goes into a copy, so that owner never holds another object of that name or a mix of two.
		found := deepCopy(owner)
		err = r.read(ctx, reader, dependent, ref, found)
		if err == nil {
			reflect.ValueOf(owner).Elem().Set(reflect.ValueOf(found).Elem())
		}
		if !errors.Is(err, ErrOwnerNotFound) {
			break
		}
	}
	return err
}

func deepCopy[T client.Object](obj T) T { return obj.DeepCopyObject().(T) }

// references returns the dependent's references to owner's kind, its controller first.
func (r *OwnerResolver) references(dependent, owner client.Object) ([]metav1.OwnerReference, error) {
	kind, err := r.client.GroupVersionKindFor(owner)
	if err != nil {
		return nil, err
	}
	var references []metav1.OwnerReference
	for _, ref := range dependent.GetOwnerReferences() {
		switch {
		case schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() != kind.GroupKind():
		case ref.Controller != nil && *ref.Controller:
			references = slices.Insert(references, 0, ref)
		default:
			references = append(references, ref)
		}
	}
	return references, nil
}

func (r *OwnerResolver) read(
	ctx context.Context, reader client.Reader, dependent client.Object, ref metav1.OwnerReference, owner client.Object,
) error {
	key := client.ObjectKey{Name: ref.Name}
	if namespaced, err := r.client.IsObjectNamespaced(owner); err != nil {
		return err
	} else if namespaced {
		key.Namespace = dependent.GetNamespace()
		if key.Namespace == "" {
			return fmt.Errorf("%w: a cluster-scoped object cannot have a namespaced owner", ErrOwnerNotFound)
		}
	}
	if len(rest.IsValidPathSegmentName(ref.Name)) > 0 {
		return fmt.Errorf("%w: no %s can be named %q", ErrOwnerNotFound, ref.Kind, ref.Name)
	}
	switch err := reader.Get(ctx, key, owner); {
	case notfound.Object(err, ref.Name):
		return fmt.Errorf("%w: %s %s does not exist", ErrOwnerNotFound, ref.Kind, ref.Name)
	case err != nil:
		return fmt.Errorf("reading owner %s %s: %w", ref.Kind, ref.Name, err)
	case owner.GetUID() != ref.UID:
		return fmt.Errorf("%w: %s %s has been re-created", ErrOwnerNotFound, ref.Kind, ref.Name)
	default:
		return nil
	}
}
