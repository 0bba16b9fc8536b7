package manifest

import (
	"fmt"
	"path"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/signet-k8s/signet/internal/discover"
)

// Catalog stands in for discovery. It has Kubernetes' own resources, those that CRDs among the
// documents define, and a guess for every other kind among them, of which guesses has a line each.
func Catalog(documents []Document) (catalog *discover.Catalog, guesses map[schema.GroupResource]string, err error) {
	lists := builtinResources()
	for _, doc := range documents {
		if doc.GroupVersionKind() != apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition") {
			continue
		}
		var definition apiextensionsv1.CustomResourceDefinition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(doc.Object, &definition); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", doc.Source, err)
		}
		lists = append(lists, definedResources(definition.Spec)...)
	}

	known := kindsOf(lists)
	guesses = map[schema.GroupResource]string{}
	seen := map[schema.GroupVersionKind]bool{}
	for _, doc := range documents {
		kind := doc.GroupVersionKind()
		if known.Has(kind.GroupKind()) || seen[kind] {
			continue
		}
		seen[kind] = true
		// Most kinds are namespaced, and many manifests leave the namespace to kubectl.
		for _, plural := range plurals(kind) {
			lists = append(lists, resourceList(kind.GroupVersion(), metav1.APIResource{Name: plural, Kind: kind.Kind, Namespaced: true}, true))
			guesses[schema.GroupResource{Group: kind.Group, Resource: plural}] = fmt.Sprintf(
				"%s is taken to be the namespaced kind %s. If it is cluster-scoped, add its CRD to the files.", plural, kind.GroupKind())
		}
	}
	slices.SortStableFunc(lists, func(a, b *metav1.APIResourceList) int {
		return version.CompareKubeAwareVersionStrings(path.Base(b.GroupVersion), path.Base(a.GroupVersion))
	})
	return discover.New(lists), guesses, nil
}

func definedResources(spec apiextensionsv1.CustomResourceDefinitionSpec) []*metav1.APIResourceList {
	var lists []*metav1.APIResourceList
	for _, v := range spec.Versions {
		if v.Served {
			lists = append(lists, resourceList(schema.GroupVersion{Group: spec.Group, Version: v.Name}, metav1.APIResource{
				Name: spec.Names.Plural, SingularName: spec.Names.Singular, ShortNames: spec.Names.ShortNames,
				Kind: spec.Names.Kind, Namespaced: spec.Scope != apiextensionsv1.ClusterScoped,
			}, v.Subresources != nil && v.Subresources.Status != nil))
		}
	}
	return lists
}

// plurals returns the likeliest first. apimachinery's guess alone would give "gatewaies".
func plurals(kind schema.GroupVersionKind) []string {
	guess, _ := meta.UnsafeGuessKindToResource(kind)
	singular := strings.ToLower(kind.Kind)
	endsIn := func(endings ...string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(singular, ending) })
	}
	switch {
	case endsIn("ay", "ey", "oy", "uy"):
		return []string{singular + "s"}
	case endsIn("x", "z", "ch", "sh"):
		return []string{singular + "es", guess.Resource}
	case endsIn("s"):
		return []string{guess.Resource, singular}
	default:
		return []string{guess.Resource}
	}
}
