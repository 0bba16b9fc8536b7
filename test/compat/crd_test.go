//go:build compat

package compat

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	gocmp "github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/test/testbed"
)

const crdFile = "config/crd/signet.dev_rings.yaml"

type (
	definition = apiextensionsv1.CustomResourceDefinitionSpec
	version    = apiextensionsv1.CustomResourceDefinitionVersion
	schema     = apiextensionsv1.JSONSchemaProps
)

func TestTheCRDOnlyGrows(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		for _, change := range compareCRDs(t, readCRD(t, r.path(crdFile)), readCRD(t, testbed.Path(crdFile))) {
			t.Error(change)
		}
	})
}

func readCRD(t *testing.T, path string) definition {
	t.Helper()
	content, err := os.ReadFile(path)
	testbed.Must(t, err)
	return parseCRD(t, content)
}

func parseCRD(t *testing.T, content []byte) definition {
	t.Helper()
	var crd apiextensionsv1.CustomResourceDefinition
	testbed.Must(t, yaml.UnmarshalStrict(content, &crd))
	return crd.Spec
}

// comparison collects the changes to a CRD that could break an existing Ring, manifest or script.
type comparison struct {
	t       *testing.T
	changes []string
}

func (c *comparison) report(path, format string, args ...any) {
	c.changes = append(c.changes, path+": "+fmt.Sprintf(format, args...))
}

func (c *comparison) requireSame(path, what string, old, next any) {
	if !reflect.DeepEqual(old, next) {
		c.report(path, "%s changed (-released +now):\n%s", what, gocmp.Diff(old, next))
	}
}

// missing returns the items of all that are not in some.
func missing[T any](all, some []T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool {
		return slices.ContainsFunc(some, func(other T) bool { return reflect.DeepEqual(item, other) })
	})
}

func compareCRDs(t *testing.T, old, next definition) []string {
	c := &comparison{t: t}
	for _, name := range missing(old.Names.ShortNames, next.Names.ShortNames) {
		c.report("names", "short name %s removed", name)
	}
	for _, name := range missing(old.Names.Categories, next.Names.Categories) {
		c.report("names", "category %s removed", name)
	}
	identity := func(d definition) []string {
		return []string{d.Group, string(d.Scope), d.Names.Kind, d.Names.ListKind, d.Names.Plural, d.Names.Singular}
	}
	c.requireSame("names", "group, scope or name", identity(old), identity(next))
	for _, v := range old.Versions {
		if i := slices.IndexFunc(next.Versions, func(n version) bool { return n.Name == v.Name }); i < 0 {
			c.report(v.Name, "version removed")
		} else {
			c.compareVersions(v, next.Versions[i])
		}
	}
	return c.changes
}

func (c *comparison) compareVersions(old, next version) {
	if old.Served && !next.Served {
		c.report(old.Name, "version no longer served")
	}
	columns := func(v version) (all []string) {
		for _, column := range v.AdditionalPrinterColumns {
			all = append(all, fmt.Sprintf("%s (%s from %s, priority %d)", column.Name, column.Type, column.JSONPath,
				column.Priority))
		}
		return all
	}
	for _, column := range missing(columns(old), columns(next)) {
		c.report(old.Name, "column %s removed or changed", column)
	}
	for _, field := range missing(old.SelectableFields, next.SelectableFields) {
		c.report(old.Name, "selectable field %s removed", field.JSONPath)
	}
	none := &apiextensionsv1.CustomResourceSubresources{}
	had, has := cmp.Or(old.Subresources, none), cmp.Or(next.Subresources, none)
	c.requireSame(old.Name, "status subresource", had.Status, has.Status)
	if had.Scale != nil {
		c.requireSame(old.Name, "scale subresource", had.Scale, has.Scale)
	}
	c.compareSchemas(old.Name, *old.Schema.OpenAPIV3Schema, *next.Schema.OpenAPIV3Schema)
}

func (c *comparison) compareSchemas(path string, old, next schema) {
	c.requireSame(path, "type", old.Type, next.Type)
	c.requireSame(path, "default", old.Default, next.Default)
	c.compareConstraints(path, old, next)
	c.compareRules(path, old, next)

	for _, name := range slices.Sorted(maps.Keys(old.Properties)) {
		if property, found := next.Properties[name]; found {
			c.compareSchemas(path+"."+name, old.Properties[name], property)
		} else {
			c.report(path+"."+name, "field removed")
		}
	}
	if old.Items != nil && next.Items != nil {
		c.compareSchemas(path+"[*]", *old.Items.Schema, *next.Items.Schema)
		old.Items, next.Items = nil, nil
	}
	if had, has := old.AdditionalProperties, next.AdditionalProperties; had != nil && has != nil && had.Schema != nil &&
		has.Schema != nil {
		c.compareSchemas(path+"[*]", *had.Schema, *has.Schema)
		old.AdditionalProperties, next.AdditionalProperties = nil, nil
	}

	// Any keyword that has not been compared, such as a list's type or keys, must stay as it is.
	for _, s := range []*schema{&old, &next} {
		s.Description, s.Title, s.Example, s.ExternalDocs = "", "", nil, nil
		s.Type, s.Default, s.Properties, s.XValidations = "", nil, nil, nil
		s.Required, s.Enum, s.Pattern, s.Format, s.Nullable = nil, nil, "", "", false
		s.Minimum, s.MinLength, s.MinItems, s.MinProperties = nil, nil, nil, nil
		s.Maximum, s.MaxLength, s.MaxItems, s.MaxProperties = nil, nil, nil, nil
	}
	c.requireSame(path, "schema", old, next)
}

func (c *comparison) compareConstraints(path string, old, next schema) {
	for _, name := range missing(next.Required, old.Required) {
		c.report(path+"."+name, "newly required")
	}
	if len(next.Enum) > 0 {
		if len(old.Enum) == 0 {
			c.report(path, "enum added")
		}
		for _, value := range missing(old.Enum, next.Enum) {
			c.report(path, "enum value %s removed", value.Raw)
		}
	}
	for _, bound := range []struct {
		keyword   string
		tightened bool
	}{
		{"minimum", raised(old.Minimum, next.Minimum)},
		{"minLength", raised(old.MinLength, next.MinLength)},
		{"minItems", raised(old.MinItems, next.MinItems)},
		{"minProperties", raised(old.MinProperties, next.MinProperties)},
		{"maximum", lowered(old.Maximum, next.Maximum)},
		{"maxLength", lowered(old.MaxLength, next.MaxLength)},
		{"maxItems", lowered(old.MaxItems, next.MaxItems)},
		{"maxProperties", lowered(old.MaxProperties, next.MaxProperties)},
		{"nullable", old.Nullable && !next.Nullable},
		// Another pattern or format may be looser, but that cannot be shown here.
		{"pattern", next.Pattern != "" && next.Pattern != old.Pattern},
		{"format", next.Format != "" && next.Format != old.Format},
	} {
		if bound.tightened {
			c.report(path, "%s tightened", bound.keyword)
		}
	}
}

func raised[T cmp.Ordered](old, next *T) bool  { return next != nil && (old == nil || *next > *old) }
func lowered[T cmp.Ordered](old, next *T) bool { return next != nil && (old == nil || *next < *old) }

// compareRules accepts a CEL rule only if its form shows that it passes whatever passed before. It
// is either a released rule, perhaps with more alternatives joined by ||, or it has the alternative
// !has(self.x) for a new field x with no default.
func (c *comparison) compareRules(path string, old, next schema) {
	for _, rule := range next.XValidations {
		alternatives := c.alternatives(rule.Rule)
		safe := slices.ContainsFunc(old.XValidations, func(released apiextensionsv1.ValidationRule) bool {
			return reflect.DeepEqual(released.OptionalOldSelf, rule.OptionalOldSelf) &&
				len(missing(c.alternatives(released.Rule), alternatives)) == 0
		})
		for name, property := range next.Properties {
			_, existed := old.Properties[name]
			safe = safe || (!existed && property.Default == nil && slices.Contains(alternatives, "!has(self."+name+")"))
		}
		if !safe {
			c.report(
				path,
				"CEL rule added or tightened: %s\nKeep the released rule and add `|| …`, or begin a new one with `!has(self.<new "+
					"field>) ||`.", rule.Rule,
			)
		}
	}
}

// alternatives splits a rule at its outermost || operators, and formats each part in a standard way.
func (c *comparison) alternatives(rule string) (parts []string) {
	env, err := cel.NewEnv(cel.EnableMacroCallTracking(), cel.OptionalTypes())
	testbed.Must(c.t, err)
	parsed, issues := env.Parse(rule)
	testbed.Must(c.t, issues.Err())
	for pending := []ast.Expr{parsed.NativeRep().Expr()}; len(pending) > 0; pending = pending[1:] {
		if expr := pending[0]; expr.Kind() == ast.CallKind && expr.AsCall().FunctionName() == operators.LogicalOr {
			pending = append(pending, expr.AsCall().Args()...)
		} else {
			text, err := cel.ExprToString(expr, parsed.NativeRep().SourceInfo())
			testbed.Must(c.t, err)
			parts = append(parts, strings.Join(strings.Fields(text), " "))
		}
	}
	return parts
}
