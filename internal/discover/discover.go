// Package discover resolves the resource names in a Ring against what a cluster serves.
package discover

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/signet-k8s/signet/internal/stamp"
)

// Catalog is a snapshot of a cluster's resources.
type Catalog struct {
	// entries has each group's preferred version before its others.
	entries []entry
	// failed are the groups whose discovery failed, such as an aggregated API that is down.
	failed map[string]error
}

type entry struct {
	stamp.Mapping
	verbs   []string
	aliases []string
}

// Read takes a snapshot. A group that cannot be read fails only the names within it.
func Read(client discovery.ServerResourcesInterface) (*Catalog, error) {
	groups, lists, err := client.ServerGroupsAndResources()
	partial, isPartial := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err)
	if err != nil && !isPartial {
		return nil, fmt.Errorf("discovering the cluster's resources: %w", err)
	}
	// The lists come in no order. The groups come by priority, so that "services" finds the core group's.
	rank := map[string]int{}
	for _, group := range groups {
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			if _, ranked := rank[version.GroupVersion]; !ranked {
				rank[version.GroupVersion] = len(rank)
			}
		}
	}
	catalog := New(slices.SortedFunc(slices.Values(lists), func(a, b *metav1.APIResourceList) int {
		return rank[a.GroupVersion] - rank[b.GroupVersion]
	}))
	if isPartial {
		for version, err := range partial.Groups {
			catalog.failed[version.Group] = err
		}
	}
	return catalog, nil
}

// New makes a Catalog of resource lists, in which preferred versions come first.
func New(lists []*metav1.APIResourceList) *Catalog {
	catalog := &Catalog{failed: map[string]error{}}
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			continue
		}
		for _, res := range list.APIResources {
			if strings.Contains(res.Name, "/") {
				continue
			}
			hasStatus := slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool { return sub.Name == res.Name+"/status" })
			catalog.entries = append(catalog.entries, entry{
				Mapping: stamp.Mapping{
					GroupVersionResource: version.WithResource(res.Name), Kind: res.Kind, Namespaced: res.Namespaced, HasStatus: hasStatus,
				},
				verbs:   res.Verbs,
				aliases: append([]string{res.Name, res.SingularName, res.Kind}, res.ShortNames...),
			})
		}
	}
	return catalog
}

// Resolve is a stamp.Resolver. For a misspelt name its error gives the right one.
func (c *Catalog) Resolve(name schema.GroupResource, version string) (stamp.Mapping, error) {
	var versions []string
	for _, e := range c.entries {
		if e.GroupResource() != name {
			continue
		}
		if version != "" && version != e.Version {
			versions = append(versions, e.Version)
			continue
		}
		if verb := e.missingVerb(); verb != "" {
			return notServed("it cannot be stamped because it does not support " + verb)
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
