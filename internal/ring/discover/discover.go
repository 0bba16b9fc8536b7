// Package discover resolves the resource names in a Ring against what a cluster serves.
package discover

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/signet-k8s/signet/internal/stamp"
)

// Catalog is a snapshot of a cluster's resources.
type Catalog struct {
	// Resources has each group's preferred version before its others.
	Resources []Resource
	// failed are the groups whose discovery failed, such as an aggregated API that is down.
	failed map[string]error
}

// Resource is one version of a resource.
type Resource struct {
	stamp.Mapping
	// Aliases are its singular and its short names.
	Aliases []string
	// missingVerb is a verb that stamping needs and the resource lacks, if there is one.
	missingVerb string
}

// Read takes a snapshot. If a group cannot be read, only look-ups in that group fail.
func Read(client discovery.ServerResourcesInterface) (*Catalog, error) {
	groups, lists, err := client.ServerGroupsAndResources()
	partial, isPartial := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err)
	if err != nil && !isPartial {
		return nil, fmt.Errorf("discovering the cluster's resources: %w", err)
	}
	// Discovery gives the lists in any order. Sorting them by group priority makes "services" mean the core resource.
	rank := map[string]int{}
	for _, group := range groups {
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			if _, ranked := rank[version.GroupVersion]; !ranked {
				rank[version.GroupVersion] = len(rank)
			}
		}
	}
	catalog := &Catalog{failed: map[string]error{}}
	for _, list := range slices.SortedFunc(slices.Values(lists), func(a, b *metav1.APIResourceList) int {
		return rank[a.GroupVersion] - rank[b.GroupVersion]
	}) {
		catalog.add(list)
	}
	if isPartial {
		for version, err := range partial.Groups {
			catalog.failed[version.Group] = err
		}
	}
	return catalog, nil
}

func (c *Catalog) add(list *metav1.APIResourceList) {
	version, err := schema.ParseGroupVersion(list.GroupVersion)
	if err != nil {
		return
	}
	for _, res := range list.APIResources {
		if strings.Contains(res.Name, "/") {
			continue
		}
		hasStatus := slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool {
			return sub.Name == res.Name+"/status"
		})
		c.Resources = append(c.Resources, Resource{
			Mapping: stamp.Mapping{
				GroupVersionResource: version.WithResource(res.Name), Kind: res.Kind, Namespaced: res.Namespaced,
				HasStatus: hasStatus,
			},
			Aliases:     append([]string{res.SingularName}, res.ShortNames...),
			missingVerb: missingVerb(res.Verbs),
		})
	}
}

// Resolve is a stamp.Resolver. If a name looks misspelt, the error suggests the right one.
func (c *Catalog) Resolve(name schema.GroupResource, version string) (stamp.Mapping, error) {
	var versions []string
	for _, e := range c.Resources {
		if e.GroupResource() != name {
			continue
		}
		if version != "" && version != e.Version {
			versions = append(versions, e.Version)
			continue
		}
		if e.missingVerb != "" {
			return notServed("it cannot be stamped because it does not support " + e.missingVerb)
		}
		return e.Mapping, nil
	}
	if err := c.failed[name.Group]; err != nil {
		return stamp.Mapping{}, fmt.Errorf("discovering group %s: %w", name.Group, err)
	}
	if len(versions) > 0 {
		return notServed(fmt.Sprintf("version %s is not served, only %s", version, strings.Join(versions, ", ")))
	}
	if meant, ok := c.Suggest(name); ok {
		return notServed(fmt.Sprintf("no such resource; did you mean group %q, resource %q?", meant.Group, meant.Resource))
	}
	return notServed("no such resource is served; if it is a custom resource, install its CRD")
}

func notServed(reason string) (stamp.Mapping, error) {
	return stamp.Mapping{}, &stamp.NotServedError{Reason: reason}
}

// Find looks a type up as kubectl does: by plural, singular, kind or short name, alone or followed
// by ".group" or ".version.group".
func (c *Catalog) Find(typeName string) (stamp.Mapping, bool) {
	name, qualifier, _ := strings.Cut(typeName, ".")
	for _, e := range c.Resources {
		qualifies := qualifier == "" || qualifier == e.Group || qualifier == e.Version+"."+e.Group
		if qualifies && e.hasName(name) {
			return e.Mapping, true
		}
	}
	return stamp.Mapping{}, false
}

// Suggest returns the resource that a name which is not served most likely stands for. It looks
// among kinds, singulars and short names, in the name's own group first.
func (c *Catalog) Suggest(name schema.GroupResource) (meant schema.GroupResource, ok bool) {
	for _, e := range c.Resources {
		if !e.hasName(name.Resource) {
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
	for _, e := range c.Resources {
		if !seen[e.GroupResource()] && e.missingVerb == "" {
			mappings = append(mappings, e.Mapping)
		}
		seen[e.GroupResource()] = true
	}
	return mappings
}

// FailedGroups returns the API groups whose resources are unknown.
func (c *Catalog) FailedGroups() []string { return slices.Sorted(maps.Keys(c.failed)) }

func (r Resource) hasName(name string) bool {
	matches := func(alias string) bool { return strings.EqualFold(alias, name) }
	return name != "" && (matches(r.Resource) || matches(r.Kind) || slices.ContainsFunc(r.Aliases, matches))
}

func missingVerb(verbs []string) string {
	for _, verb := range []string{"get", "list", "watch", "patch"} {
		if !slices.Contains(verbs, verb) {
			return verb
		}
	}
	return ""
}
