package check

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
)

// checkOutsideWrites only warns, because some controllers have to run in every replica.
func checkOutsideWrites(ring ringState) []Finding {
	written := sets.New[string]()
	for _, member := range ring.members {
		written.Insert(member.WritesStatusOf...)
	}
	for _, res := range ring.Spec.Resources {
		written.Delete(res.GroupResource().String()) // A member that has yet to restart still names it.
	}
	if len(written) == 0 {
		return nil
	}
	return []Finding{{
		members, Warning,
		"Controllers under the launcher write the status of kinds outside the Ring, so every replica may work on " +
			text.Enumerate(sets.List(written), namesInMessage),
		"If no other object depends on them, list them in the Ring. If others do, as on a store or an issuer, leave them " +
			"out, because a replica sees only its share of a listed kind. Then make sure that this work is safe to repeat.",
	}}
}

// hidden are the objects that launchers keep from their controllers, where the Ring does not say that this is meant.
type hidden struct {
	// unowned are dependents with no owner. A controller may reconcile them, read them or have no use for them.
	unowned map[*stamp.Resource]examples
	// excluded are roots in the namespaces that no Ring has.
	excluded examples
}

type examples struct {
	count int
	names []string
}

func (e examples) with(obj *stamp.Object) examples {
	e.count++
	if len(e.names) < namesInMessage {
		e.names = append(e.names, scan.Name(obj))
	}
	return e
}

func (e examples) describe(what string) string {
	return fmt.Sprintf("%s %s, which the launcher hides from its controller: %s",
		text.Count(e.count, "object"), what, text.Join(e.names, e.count))
}

func (h *hidden) add(rules *stamp.Rules, result scan.Result) {
	obj, spec := result.Object, &rules.Ring.Spec
	switch listed := spec.Resource(obj.Resource.GroupResource()); {
	case listed == nil, listed.WhenUnowned == v1alpha1.UnownedShare, listed.WhenUnowned == v1alpha1.UnownedHide:
	case result.Goal.Unowned(obj):
		h.unowned[obj.Resource] = h.unowned[obj.Resource].with(obj)
	case obj.Resource.CanBeRoot && spec.NamespaceSelector == nil && spec.ObjectSelector == nil &&
		slices.Contains(rules.ExcludedNamespaces, obj.Namespace):
		h.excluded = h.excluded.with(obj)
	}
}

func (h *hidden) findings(rules *stamp.Rules) (findings []Finding) {
	for _, res := range rules.Resources {
		if found := h.unowned[res]; found.count > 0 {
			nextStep := fmt.Sprintf("Set whenUnowned on %s: Root if the controller reconciles such objects, "+
				"Share if it uses them for others, or Hide if it needs none.", res.GroupResource())
			findings = append(findings, Finding{objects, Problem, found.describe("with no owner"), nextStep})
		}
	}
	if h.excluded.count > 0 {
		findings = append(findings, Finding{
			objects, Warning, h.excluded.describe("in namespaces that no Ring may have"),
			"If they need work, run an unsharded copy of the controller that is limited to their namespace. " +
				"A Ring with a namespaceSelector gets no such warning.",
		})
	}
	return findings
}
