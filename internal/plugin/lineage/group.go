package lineage

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/text"
)

const examplesInGroup = 3

// Group is the objects that are left out, and that one edit of the Ring would bring in.
type Group struct {
	// Advice says what to add.
	Advice string

	// shared is whether members on the Go library cache the objects.
	shared   bool
	count    int
	examples []string
}

// String says what is wrong, with examples.
func (g Group) String() string {
	effect := "no member reconciles or caches"
	if g.shared {
		effect = "members on the Go library all cache but none reconciles"
	}
	examples := text.Join(g.examples, g.count)
	return fmt.Sprintf("%s with no stamp but a stamped owner, which %s: %s", text.Count(g.count, "object"),
		effect, examples)
}

func (f *Finder) groups(labelsOf func(namespace string) map[string]string) (groups []Group) {
	adviceByLine := map[string]string{}
	for _, obj := range f.leftOut {
		line := Nearest(obj, f.ownersOf, f.isStamped)
		if line == nil {
			continue
		}
		var advice string
		if obj.Namespace != "" && !f.rules.NamespaceInScope(obj.Namespace, labelsOf(obj.Namespace)) {
			advice = AdviseNamespace(f.rules, obj.Namespace)
		} else {
			advice = f.advise(line, adviceByLine)
		}
		shared := scan.SharesUnstamped(f.rules.Ring, obj.Resource)
		at := slices.IndexFunc(groups, func(g Group) bool { return g.Advice == advice && g.shared == shared })
		if at < 0 {
			at = len(groups)
			groups = append(groups, Group{Advice: advice, shared: shared})
		}
		groups[at].add(obj, line[0])
	}
	return groups
}

// advise remembers its answers in known, because a great many objects share a few lines of resources.
func (f *Finder) advise(line []object, known map[string]string) string {
	resources := make([]schema.GroupResource, len(line))
	for i, obj := range line {
		resources[i] = obj.Resource.GroupResource()
	}
	key := fmt.Sprint(resources)
	if known[key] == "" {
		known[key] = Advise(&f.rules.Ring.Spec, resources)
	}
	return known[key]
}

func (g *Group) add(obj, owner object) {
	g.count++
	if len(g.examples) < examplesInGroup {
		name := scan.FormatName(obj.Resource.Kind, obj.Namespace, obj.Name)
		g.examples = append(g.examples, fmt.Sprintf("%s (below %s/%s)", name, owner.Resource.Kind, owner.Name))
	}
}
