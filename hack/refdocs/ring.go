package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

type schema = apiextensionsv1.JSONSchemaProps

func ringFields(m *markdown) error {
	manifest, err := os.ReadFile("config/crd/signet.dev_rings.yaml")
	if err != nil {
		return err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(manifest, &crd); err != nil {
		return err
	}
	ring := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	for _, name := range []string{"spec", "status"} {
		describeField(m, name, ring.Properties[name], slices.Contains(ring.Required, name))
	}
	return nil
}

// describeField writes a section on a field, and then on each field within it, the required ones first.
func describeField(m *markdown, path string, field schema, required bool) {
	const deepestHeading = 4
	level := min(2+strings.Count(path, "."), deepestHeading)
	m.blockf("%s %s", strings.Repeat("#", level), code(path))
	m.blockf("%s", description(path, field))
	m.list(facts(field, required))

	inner := itemOf(field)
	if isFromKubernetes(inner) {
		return
	}
	if field.Items != nil {
		path += "[]"
	}
	for _, name := range inner.Required {
		describeField(m, path+"."+name, inner.Properties[name], true)
	}
	for _, name := range slices.Sorted(maps.Keys(inner.Properties)) {
		if !slices.Contains(inner.Required, name) {
			describeField(m, path+"."+name, inner.Properties[name], false)
		}
	}
}

// description sets the field's name as code, since by Kubernetes' convention the text begins with it in lower case.
func description(path string, field schema) string {
	name := path[strings.LastIndex(path, ".")+1:]
	if rest, ok := strings.CutPrefix(field.Description, name); ok {
		return code(name) + prose(rest)
	}
	return prose(field.Description)
}

func facts(field schema, required bool) []string {
	lines := []string{"Type: " + typeOf(field)}
	if required {
		lines[0] += ", required"
	}
	if field.Default != nil && field.Type != "object" {
		lines = append(lines, "Default: "+code(string(field.Default.Raw)))
	}
	var values []string
	for _, value := range field.Enum {
		values = append(values, strings.Trim(string(value.Raw), `"`))
	}
	if len(values) > 0 {
		lines = append(lines, "Values: "+code(values...))
	}
	lines = appendLimit(lines, "Minimum: %v", field.Minimum)
	lines = appendLimit(lines, "Maximum: %v", field.Maximum)
	lines = appendLimit(lines, "At most %v characters", field.MaxLength)
	lines = appendLimit(lines, "At most %v entries", field.MaxItems)
	lines = appendLimit(lines, "At most %v entries", field.MaxProperties)
	rules := field.XValidations
	if field.Items != nil {
		lines = appendLimit(lines, "At most %v characters in each", itemOf(field).MaxLength)
		rules = slices.Concat(rules, itemOf(field).XValidations)
	}
	for _, rule := range rules {
		lines = append(lines, "Refused with: "+code(rule.Message))
	}
	return lines
}

func appendLimit[N int64 | float64](lines []string, format string, limit *N) []string {
	if limit == nil {
		return lines
	}
	return append(lines, fmt.Sprintf(format, *limit))
}

func typeOf(field schema) string {
	switch {
	case field.Items != nil:
		return "list of " + typeOf(itemOf(field)) + "s"
	case field.AdditionalProperties != nil:
		return "map of " + typeOf(*field.AdditionalProperties.Schema) + "s"
	case isLabelSelector(field):
		return "label selector"
	case isCondition(field):
		return "condition"
	default:
		return field.Type
	}
}

// itemOf returns the schema of a list's entries, or else the field's own.
func itemOf(field schema) schema {
	if field.Items == nil {
		return field
	}
	return *field.Items.Schema
}

// isFromKubernetes is true of the types whose fields Kubernetes' own reference describes.
func isFromKubernetes(field schema) bool { return isLabelSelector(field) || isCondition(field) }

func isLabelSelector(field schema) bool { return field.Properties["matchLabels"].Type != "" }

func isCondition(field schema) bool { return field.Properties["lastTransitionTime"].Type != "" }
