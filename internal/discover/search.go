package discover

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/internal/stamp"
)

// Find looks a type up as kubectl does: by plural, singular, kind or short name, alone or followed
// by ".group" or ".version.group".
func (c *Catalog) Find(typeName string) (stamp.Mapping, bool) {
	name, qualifier, _ := strings.Cut(typeName, ".")
	for _, e := range c.entries {
		qualifies := qualifier == "" || qualifier == e.Group || qualifier == e.Version+"."+e.Group
		if qualifies && e.answersTo(name) {
			return e.Mapping, true
		}
	}
	return stamp.Mapping{}, false
}

// Suggest returns the resource that a name which is not served most likely stands for. It looks
// among kinds, singulars and short names, in the name's own group first.
func (c *Catalog) Suggest(name schema.GroupResource) (meant schema.GroupResource, ok bool) {
	for _, e := range c.entries {
		if !e.answersTo(name.Resource) {
			continue
		}
		if e.Group == name.Group {
			return e.GroupResource(), true
		}
		if !ok {
			meant, ok = e.GroupResource(), true
		}
	}
	return meant, ok
}

// Stampable returns every resource that Resolve accepts, in its preferred version.
func (c *Catalog) Stampable() []stamp.Mapping {
	var mappings []stamp.Mapping
	seen := map[schema.GroupResource]bool{}
	for _, e := range c.entries {
		if !seen[e.GroupResource()] && e.missingVerb() == "" {
			mappings = append(mappings, e.Mapping)
		}
		seen[e.GroupResource()] = true
	}
	return mappings
}

// FailedGroups returns the API groups whose resources are unknown.
func (c *Catalog) FailedGroups() []string { return slices.Sorted(maps.Keys(c.failed)) }

func (e entry) answersTo(name string) bool {
	return name != "" && slices.ContainsFunc(e.aliases, func(alias string) bool { return strings.EqualFold(alias, name) })
}

func (e entry) missingVerb() string {
	for _, verb := range []string{"get", "list", "watch", "patch"} {
		if !slices.Contains(e.verbs, verb) {
			return verb
		}
	}
	return ""
}
