package manifest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/config/crd"
	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/text"
)

const ringKind = "Ring"

// Ring is a Ring from a file, as the API server would store it.
type Ring struct {
	*v1alpha1.Ring
	source string
	fields map[string]any
}

// Rings returns the Rings among documents, defaulted and checked by the CRD. There must be one at least.
func Rings(ctx context.Context, documents []Document) ([]Ring, error) {
	var rings []Ring
	var others []string
	for _, doc := range documents {
		kind := doc.GroupVersionKind()
		if kind.Group != v1alpha1.Domain {
			others = append(others, doc.GetKind()+" of "+doc.GetAPIVersion())
			continue
		}
		if kind != v1alpha1.GroupVersion.WithKind(ringKind) {
			return nil, fmt.Errorf("%s: there is no %s in %s; use kind %s and apiVersion %s", doc.Source, kind.Kind,
				doc.GetAPIVersion(), ringKind, v1alpha1.GroupVersion)
		}
		ring, err := admit(ctx, doc)
		if err != nil {
			return nil, err
		}
		// If two Rings have the same name, the later one wins, as with kubectl apply.
		rings = append(slices.DeleteFunc(rings, func(earlier Ring) bool { return earlier.Name == ring.Name }), ring)
	}
	if len(rings) > 0 {
		return rings, nil
	}
	found := "nothing"
	slices.Sort(others)
	if len(others) > 0 {
		found = "only " + text.Enumerate(slices.Compact(others), 5)
	}
	return nil, fmt.Errorf("the input holds no %s of %s: it has %s\nGive the Ring's file with -f", ringKind,
		v1alpha1.GroupVersion, found)
}

// admit prunes, defaults and validates a Ring, in the same order as the API server.
func admit(ctx context.Context, doc Document) (Ring, error) {
	rules := ringSchema()
	ring := Ring{Ring: &v1alpha1.Ring{}, source: doc.Source, fields: runtime.DeepCopyJSON(doc.Object)}
	delete(ring.fields, "status")
	if unknown := pruning.PruneWithOptions(ring.fields, rules.structure, true,
		structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}); len(unknown) > 0 {
		return Ring{}, doc.unknownFields(unknown)
	}
	meta, err := doc.meta()
	if err != nil {
		return Ring{}, err
	}
	meta.Namespace, ring.Name = "", meta.Name
	defaulting.PruneNonNullableNullsWithoutDefaults(ring.fields, rules.structure)
	defaulting.Default(ring.fields, rules.structure)

	problems := metavalidation.ValidateObjectMeta(&meta, false, metavalidation.NameIsDNSSubdomain,
		field.NewPath("metadata"))
	problems = append(problems, validation.ValidateCustomResource(nil, ring.fields, rules.values)...)
	problems = append(problems, listtype.ValidateListSetsAndMaps(nil, rules.structure, ring.fields)...)
	if len(problems) == 0 { // The CEL rules assume that every field has the right type.
		problems, _ = rules.cel.Validate(ctx, nil, rules.structure, ring.fields, nil, celconfig.RuntimeCELCostBudget)
	}
	if len(problems) > 0 {
		return Ring{}, ring.Refuse(problems)
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(ring.fields, ring.Ring); err != nil {
		return Ring{}, fmt.Errorf("%s: %w", doc.Source, err)
	}
	// A file saved from a cluster has these, and applying ignores them.
	ring.DeletionTimestamp, ring.CreationTimestamp.Time = nil, time.Time{}
	return ring, nil
}

// Over returns the Ring as it would be once applied over current, which may be nil. It fails if
// that would change an immutable field.
func (r Ring) Over(ctx context.Context, current *v1alpha1.Ring) (*v1alpha1.Ring, error) {
	if current == nil {
		return r.Ring, nil
	}
	rules := ringSchema()
	old, err := runtime.DefaultUnstructuredConverter.ToUnstructured(current)
	if err != nil {
		return nil, err
	}
	if problems, _ := rules.cel.Validate(ctx, nil, rules.structure, r.fields, old,
		celconfig.RuntimeCELCostBudget); len(problems) > 0 {
		return nil, fmt.Errorf("%w\nTo change that, delete the Ring and create it anew, or give the new one another name",
			r.Refuse(problems))
	}
	applied := current.DeepCopy()
	applied.Spec = r.Spec
	return applied, nil
}

// Refuse returns an error that lists the Ring's problems, one on each line.
func (r Ring) Refuse(problems field.ErrorList) error {
	lines := make([]string, len(problems))
	for i, problem := range problems {
		lines[i] = "  " + display.Escape(strings.TrimPrefix(problem.Error(), "<nil>: "))
	}
	slices.Sort(lines)
	return fmt.Errorf("%s: Ring %q is invalid:\n%s", r.source, r.Name, strings.Join(lines, "\n"))
}

type schemaRules struct {
	structure *structuralschema.Structural
	values    validation.SchemaValidator
	cel       *cel.Validator
}

// ringSchema is read from the CRD that is compiled in, so an error here is a bug, and panics.
var ringSchema = sync.OnceValue(func() schemaRules {
	var definition apiextensionsv1.CustomResourceDefinition
	utilruntime.Must(yaml.Unmarshal(crd.Rings, &definition))
	version, err := apihelpers.GetSchemaForVersion(&definition, v1alpha1.GroupVersion.Version)
	utilruntime.Must(err)
	var props apiextensions.JSONSchemaProps
	utilruntime.Must(apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.OpenAPIV3Schema,
		&props, nil))
	structure, err := structuralschema.NewStructural(&props)
	utilruntime.Must(err)
	values, _, err := validation.NewSchemaValidator(&props)
	utilruntime.Must(err)
	return schemaRules{structure, values, cel.NewValidator(structure, true, celconfig.PerCallLimit)}
})
