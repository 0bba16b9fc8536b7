package shard

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// cacheScope says which objects the user's cache options cover, whatever their partition.
type cacheScope struct {
	opts   cache.Options
	scheme *runtime.Scheme
}

// optionsOf returns the user's cache options for a kind, with the default namespaces filled in.
func (s cacheScope) optionsOf(kind schema.GroupKind) cache.ByObject {
	var found cache.ByObject
	for obj, byObject := range s.opts.ByObject {
		if objKind, err := apiutil.GVKForObject(obj, s.scheme); err == nil && objKind.GroupKind() == kind {
			found = byObject
		}
	}
	if found.Namespaces == nil {
		found.Namespaces = s.opts.DefaultNamespaces
	}
	return found
}

// namespaces returns the namespaces in which the user caches a kind, or one empty name for all.
func (s cacheScope) namespaces(mapping *meta.RESTMapping) []string {
	namespaces := s.optionsOf(mapping.GroupVersionKind.GroupKind()).Namespaces
	if _, all := namespaces[cache.AllNamespaces]; all || len(namespaces) == 0 ||
		mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return []string{cache.AllNamespaces}
	}
	return slices.Sorted(maps.Keys(namespaces))
}

// covers reports whether the user caches a kind in a namespace.
func (s cacheScope) covers(kind schema.GroupVersionKind, namespace string) bool {
	namespaces := s.optionsOf(kind.GroupKind()).Namespaces
	_, listed := namespaces[namespace]
	_, all := namespaces[cache.AllNamespaces]
	return listed || all || namespace == "" || len(namespaces) == 0
}

// selects reports whether the user's cache options would cover an object if it were in this member's
// partitions. Selectors take precedence as they do in controller-runtime.
func (s cacheScope) selects(
	ctx context.Context, live client.Reader, kind schema.GroupVersionKind, key client.ObjectKey,
) (bool, error) {
	opts, byObject := s.opts, s.optionsOf(kind.GroupKind())
	var own, byDefault cache.Config
	if key.Namespace != "" && len(byObject.Namespaces) > 0 {
		namespace := key.Namespace
		if _, listed := byObject.Namespaces[namespace]; !listed {
			namespace = cache.AllNamespaces
		}
		var cached bool
		own, cached = byObject.Namespaces[namespace]
		if !cached {
			return false, nil
		}
		byDefault = opts.DefaultNamespaces[namespace]
	}
	label := cmp.Or(own.LabelSelector, byObject.Label, byDefault.LabelSelector, opts.DefaultLabelSelector)
	field := cmp.Or(own.FieldSelector, byObject.Field, byDefault.FieldSelector, opts.DefaultFieldSelector)
	if (label == nil || label.Empty()) && (field == nil || field.Empty()) {
		return true, nil
	}

	// Only the API server can evaluate a field selector.
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, key.Name)
	if field != nil && !field.Empty() {
		byName = fields.AndSelectors(byName, field)
	}
	matches := &metav1.PartialObjectMetadataList{}
	matches.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := live.List(ctx, matches, &client.ListOptions{
		Namespace: key.Namespace, LabelSelector: label, FieldSelector: byName,
	})
	return len(matches.Items) > 0, err
}
