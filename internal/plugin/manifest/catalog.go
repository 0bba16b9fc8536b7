package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/signet-k8s/signet/internal/ring/discover"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Catalog stands in for discovery. It has Kubernetes' own resources, those that CRDs among the
// documents define, and a guess for every other kind that the documents have or name as an owner.
type Catalog struct {
	*discover.Catalog
	// defined are the resources that have a CRD, whether or not it serves a version.
	defined sets.Set[schema.GroupResource]
	// guessed has the kind of each resource that is a guess.
	guessed map[schema.GroupResource]schema.GroupKind
}

// NewCatalog returns the Catalog of documents.
func NewCatalog(documents []Document) (*Catalog, error) {
	c := &Catalog{defined: sets.New[schema.GroupResource](), guessed: map[schema.GroupResource]schema.GroupKind{}}
	resources := slices.Clone(builtins())
	known := sets.New[schema.GroupKind]()
	var kinds []schema.GroupVersionKind
	for _, doc := range documents {
		kinds = append(kinds, doc.GroupVersionKind())
		if doc.GroupVersionKind() != apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition") {
			continue
		}
		var definition apiextensionsv1.CustomResourceDefinition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(doc.Object, &definition); err != nil {
			return nil, fmt.Errorf("%s: %w", doc.Source, err)
		}
		spec := definition.Spec
		name := schema.GroupResource{Group: spec.Group, Resource: spec.Names.Plural}
		known.Insert(schema.GroupKind{Group: spec.Group, Kind: spec.Names.Kind})
		c.defined.Insert(name)
		for _, v := range spec.Versions {
			if v.Served {
				resources = append(resources, discover.Resource{Aliases: append(spec.Names.ShortNames, spec.Names.Singular),
					Mapping: stamp.Mapping{
						GroupVersionResource: name.WithVersion(v.Name), Kind: spec.Names.Kind,
						Namespaced: spec.Scope != apiextensionsv1.ClusterScoped, HasStatus: v.Subresources != nil &&
							v.Subresources.Status != nil,
					}})
			}
		}
	}
	for _, doc := range documents {
		for _, ref := range doc.GetOwnerReferences() {
			kinds = append(kinds, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
		}
	}

	seen := sets.New[schema.GroupVersionKind]()
	for _, kind := range kinds {
		if !isCustom(kind.Group) || known.Has(kind.GroupKind()) || seen.Has(kind) {
			continue
		}
		seen.Insert(kind)
		for _, plural := range plurals(kind) {
			name := kind.GroupVersion().WithResource(plural)
			resources = append(resources, discover.Resource{Mapping: guessMapping(name, kind.Kind)})
			c.guessed[name.GroupResource()] = kind.GroupKind()
		}
	}
	slices.SortStableFunc(resources, func(a, b discover.Resource) int {
		return version.CompareKubeAwareVersionStrings(b.Version, a.Version)
	})
	c.Catalog = &discover.Catalog{Resources: resources}
	return c, nil
}

// guessMapping takes a kind to be namespaced, because most are, and many manifests leave the namespace to kubectl.
func guessMapping(name schema.GroupVersionResource, kind string) stamp.Mapping {
	return stamp.Mapping{GroupVersionResource: name, Kind: kind, Namespaced: true, HasStatus: true}
}

// isCustom reports whether a group can be a CRD's, which has a dot and is not one of Kubernetes' own.
func isCustom(group string) bool {
	return strings.Contains(group, ".") && !scheme.Scheme.IsGroupRegistered(group)
}

// Assume is a stamp.Resolver that refuses only what the documents show to be wrong. It accepts a custom resource
// without a CRD in any version, because the documents cannot show what a cluster serves.
func (c *Catalog) Assume(name schema.GroupResource, version string) (stamp.Mapping, error) {
	if _, guessed := c.guessed[name]; guessed && !c.defined.Has(name) {
		mapping, err := c.Resolve(name, "")
		mapping.Version = cmp.Or(version, mapping.Version)
		return mapping, err
	}
	switch _, similar := c.Suggest(name); {
	case c.unknown(name):
		// No object has this kind, so the resource's name can stand in for it.
		return guessMapping(name.WithVersion(version), name.Resource), nil
	case similar:
		return c.Resolve(name, version)
	case c.defined.Has(name):
		return stamp.Mapping{}, &stamp.NotServedError{Reason: "its CRD serves no version"}
	default:
		return stamp.Mapping{}, &stamp.NotServedError{
			Reason: "it is not built in; for a custom resource, give the group in full, and the resource as a lower-case plural",
		}
	}
}

// unknown reports whether a name could be a custom resource's, and the documents say nothing of it.
func (c *Catalog) unknown(name schema.GroupResource) bool {
	meant, similar := c.Suggest(name)
	return isCustom(name.Group) && name.Resource == strings.ToLower(name.Resource) && !c.defined.Has(name) &&
		(!similar || meant.Group != name.Group)
}

// Assumptions returns a warning for each of the resources that Assume had to guess.
func (c *Catalog) Assumptions(resources []*stamp.Resource) (lines []string) {
	for _, res := range resources {
		name := res.GroupResource()
		if kind, guessed := c.guessed[name]; guessed {
			lines = append(
				lines, fmt.Sprintf("%s is taken to be the namespaced kind %s. If it is cluster-scoped, add its CRD to the files.",
					name.Resource, kind),
			)
		} else if c.unknown(name) {
			line := fmt.Sprintf("%s: the files have neither its CRD nor an object of it, so its spelling is unchecked.", name)
			if meant, ok := c.Suggest(name); ok {
				line += fmt.Sprintf(" Did you mean %s?", meant)
			}
			lines = append(lines, line)
		}
	}
	return lines
}

// plurals returns a kind's possible plurals, the likeliest first. apimachinery alone would guess "gatewaies".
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
