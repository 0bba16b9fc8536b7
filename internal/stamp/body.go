package stamp

import (
	"context"
	"slices"

	"golang.org/x/sync/semaphore"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/pick"
)

const (
	// decodedBudget is the most bytes that the process's expressions have decoded at a time. A body that takes more is
	// decoded alone.
	decodedBudget = 32 << 20
	// smallBody is the size up to which a decoded body does not wait behind large ones.
	smallBody = 256 << 10
)

// decoded is held only while an expression runs, and never across a request.
var decoded = semaphore.NewWeighted(decodedBudget)

// withBody calls read with the object's body, which must not be kept.
func withBody[T any](obj *Object, read func(body map[string]any) (T, error)) (result T, _ error) {
	if obj.EncodedBody == nil {
		return read(obj.Body)
	}
	if size := int64(min(pick.DecodedBytes(obj.EncodedBody), decodedBudget)); size > smallBody {
		_ = decoded.Acquire(context.Background(), size) // It fails only when its context ends.
		defer decoded.Release(size)
	}
	var body map[string]any
	if err := utiljson.Unmarshal(obj.EncodedBody, &body); err != nil {
		return result, err
	}
	return read(body)
}

// stampExpressions returns those that decide an object's stamps.
func (r *Resource) stampExpressions() (all []*expression) {
	if r.key != nil {
		all = append(all, r.key)
	}
	for _, name := range r.names {
		all = append(all, name.expression)
	}
	return all
}

// StampFields returns the fields of Object.Body on which the stamps depend.
func (r *Resource) StampFields() pick.Fields {
	picked := pick.Fields{}
	for _, e := range r.stampExpressions() {
		for _, field := range e.fields {
			if field.inBody() {
				picked = picked.With(field...)
			}
		}
	}
	return picked
}

// BodyFields returns the fields of Object.Body that any expression reads.
func (r *Resource) BodyFields() pick.Fields {
	picked := r.StampFields()
	for _, p := range []*predicate{r.busy, r.ready} {
		if p == nil {
			continue
		}
		for _, field := range p.fields {
			picked = picked.With(field...)
		}
	}
	return picked
}

// ReadsAnnotation reports whether anything that is decided of an object can depend on an annotation. Objects are kept
// without the others, one of which is kubectl's copy of the whole object.
func (r *Resource) ReadsAnnotation(key string) bool {
	isMark := func(mark Mark) bool { return mark.Annotation && mark.Key == key }
	if key == v1alpha1.AnnotationCreatedBy || key == helmHook || slices.ContainsFunc(Marks, isMark) {
		return true
	}
	return slices.ContainsFunc(r.stampExpressions(), func(e *expression) bool {
		return slices.ContainsFunc(e.fields, Field{"metadata", "annotations", key}.overlaps)
	})
}
