package suggest

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/text"
)

// YAML returns the Ring with its comments. It is laid out here, because the YAML encoder cannot write comments.
func (d *Draft) YAML() []byte {
	var page display.Page
	line := func(format string, args ...any) { page.Linef(display.Plain, format, args...) }
	line("# Drafted from the ownerReferences %s. Try it with kubectl signet plan -f.", d.where())
	if d.incomplete {
		line("# Some resources could not be listed, so it may lack some.")
	}
	line("apiVersion: %s", v1alpha1.GroupVersion)
	line("kind: Ring")
	line("metadata:")
	line("  name: %s", scalar(d.name))
	line("spec:")
	line("  members:")
	line("    type: %s", v1alpha1.MembersLeases)
	line("    namespace: %s # where the controller runs, and keeps its Leases", scalar(d.membersNamespace))
	line("  resources:")
	for i, e := range d.entries {
		if i == 1 {
			line("  # Dependents are optional unless a controller reconciles them. Listing them saves memory,")
			line("  # because a member then caches only its own share of those that have an owner.")
		}
		line("  - resource: %s # %s", scalar(e.name.Resource), d.describe(e))
		if e.name.Group != "" {
			line("    group: %s", scalar(e.name.Group))
		}
		if len(e.owners) == 0 {
			continue
		}
		if i == 0 {
			line("    whenUnowned: %s # some are owned within a family, and the others are the roots", v1alpha1.UnownedRoot)
		}
		line("    owners:")
		for _, owner := range slices.SortedFunc(maps.Keys(e.owners), byName) {
			line("    - {%s} # %s", fields(owner), text.Count(e.owners[owner], "reference"))
		}
	}
	return []byte(page.String())
}

// JSON returns the same Ring without comments.
func (d *Draft) JSON() ([]byte, error) {
	var ring map[string]any
	if err := yaml.Unmarshal(d.YAML(), &ring); err != nil {
		return nil, err
	}
	return display.JSON(ring)
}

func (d *Draft) describe(e *entry) string {
	switch {
	case e != d.entries[0]:
		return text.Count(e.objects, "owned object")
	case e.objects > 0:
		return "the root: " + text.Count(e.objects, "object")
	case d.incomplete:
		return "the root: its objects could not be listed"
	default:
		return "the root: there are no objects"
	}
}

func byName(a, b schema.GroupResource) int { return strings.Compare(a.String(), b.String()) }

func fields(name schema.GroupResource) string {
	if name.Group == "" {
		return "resource: " + scalar(name.Resource)
	}
	return "group: " + scalar(name.Group) + ", resource: " + scalar(name.Resource)
}

// scalar quotes a name that YAML would read as something else, such as no or 123.
func scalar(name string) string {
	var read any
	if len(validation.IsDNS1123Subdomain(name)) == 0 && yaml.Unmarshal([]byte(name), &read) == nil && read == name {
		return name
	}
	return strconv.QuoteToASCII(name)
}
