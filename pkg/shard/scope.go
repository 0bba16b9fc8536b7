package shard

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// mappingOf maps one of the Ring's resources.
func mappingOf(mapper meta.RESTMapper, resource schema.GroupResource) (*meta.RESTMapping, error) {
	kinds, err := mapper.KindsFor(resource.WithVersion(""))
	if err != nil {
		return nil, err
	}
	// To the mapper, the core group's empty name means any group.
	for _, kind := range kinds {
		if kind.Group == resource.Group {
			return mapper.RESTMapping(kind.GroupKind(), kind.Version)
		}
	}
	return nil, fmt.Errorf("resource %s is not served", resource)
}

// rediscover maps a resource with a new mapper, because the manager's never forgets a version.
func (m *Member) rediscover(resource schema.GroupResource) (*meta.RESTMapping, error) {
	impatient := *m.Manager.GetHTTPClient()
	impatient.Timeout = answerTimeout
	mapper, err := apiutil.NewDynamicRESTMapper(m.Manager.GetConfig(), &impatient)
	if err != nil {
		return nil, err
	}
	return mappingOf(mapper, resource)
}

// cacheOptionsOf returns the user's cache options for a kind, with the default namespaces filled in.
func (m *Member) cacheOptionsOf(kind schema.GroupKind) cache.ByObject {
	var found cache.ByObject
	for obj, byObject := range m.opts.Cache.ByObject {
		if objKind, err := apiutil.GVKForObject(obj, m.GetScheme()); err == nil && objKind.GroupKind() == kind {
			found = byObject
		}
	}
	if found.Namespaces == nil {
		found.Namespaces = m.opts.Cache.DefaultNamespaces
	}
	return found
}

// cachedNamespaces returns the namespaces in which the user caches a kind; one empty name for all.
func (m *Member) cachedNamespaces(mapping *meta.RESTMapping) []string {
	namespaces := m.cacheOptionsOf(mapping.GroupVersionKind.GroupKind()).Namespaces
	if _, all := namespaces[cache.AllNamespaces]; all || len(namespaces) == 0 || mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return []string{cache.AllNamespaces}
	}
	return slices.Sorted(maps.Keys(namespaces))
}

// selects reports whether the user's cache options would admit an object, were it in this member's
// partitions. Selectors take precedence as they do in controller-runtime.
func (m *Member) selects(ctx context.Context, kind schema.GroupVersionKind, key client.ObjectKey) (bool, error) {
	opts, byObject := m.opts.Cache, m.cacheOptionsOf(kind.GroupKind())
	var own, byDefault cache.Config
	if key.Namespace != "" && len(byObject.Namespaces) > 0 {
		namespace := key.Namespace
		if _, listed := byObject.Namespaces[namespace]; !listed {
			namespace = cache.AllNamespaces
		}
		var cached bool
		if own, cached = byObject.Namespaces[namespace]; !cached {
			return false, nil
		}
		byDefault = opts.DefaultNamespaces[namespace]
	}
	label := firstSet(own.LabelSelector, byObject.Label, byDefault.LabelSelector, opts.DefaultLabelSelector)
	field := firstSet(own.FieldSelector, byObject.Field, byDefault.FieldSelector, opts.DefaultFieldSelector)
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
	err := m.GetAPIReader().List(ctx, matches, &client.ListOptions{Namespace: key.Namespace, LabelSelector: label, FieldSelector: byName})
	return len(matches.Items) > 0, err
}

// firstSet is cmp.Or for selectors, which cannot be compared with each other.
func firstSet[S interface{ Empty() bool }](selectors ...S) (none S) {
	for _, selector := range selectors {
		if any(selector) != nil {
			return selector
		}
	}
	return none
}
