package check

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
)

func (r ringState) hasLaunchers() bool {
	return slices.ContainsFunc(r.members, func(m cluster.Member) bool { return m.IsLauncher })
}

// checkOutsideWrites only warns, because some controllers have to run in every replica.
func checkOutsideWrites(ring ringState) []Finding {
	written := sets.New[string]()
	for _, member := range ring.members {
		written.Insert(member.WritesStatusOf...)
	}
	if len(written) == 0 {
		return nil
	}
	return []Finding{{
		members, Warning,
		"Controllers under the launcher write the status of kinds outside the Ring, so every replica may work on " +
			text.Enumerate(sets.List(written), namesInMessage),
		"List those resources in the Ring, or turn their controllers off and run them in a Deployment of their own.",
	}}
}

// hidden are the dependents with no owner that launchers keep from their controllers, where the Ring does not say that
// this is meant. The launcher cannot know whether a controller reconciles them, reads them or has no use for them.
type hidden map[*stamp.Resource]*examples

type examples struct {
	count int
	names []string
}

func (h hidden) add(ring *v1alpha1.Ring, result scan.Result) {
	res := result.Object.Resource
	listed := ring.Spec.Resource(res.GroupResource())
	if !result.Goal.Unowned(result.Object) || listed == nil ||
		listed.WhenUnowned == v1alpha1.UnownedShare || listed.WhenUnowned == v1alpha1.UnownedHide {
		return
	}
	if h[res] == nil {
		h[res] = &examples{}
	}
	h[res].count++
	if len(h[res].names) < namesInMessage {
		h[res].names = append(h[res].names, scan.Name(result.Object))
	}
}

func (h hidden) findings(rules *stamp.Rules) (findings []Finding) {
	for _, res := range rules.Resources {
		if found := h[res]; found != nil {
			nextStep := fmt.Sprintf("Set whenUnowned on %s: Root if the controller reconciles such objects, "+
				"Share if it only reads them, or Hide if it needs none.", res.GroupResource())
			findings = append(findings, problemf(objects, nextStep,
				"%s with no owner, which the launcher hides from its controller: %s",
				text.Count(found.count, "object"), text.Join(found.names, found.count)))
		}
	}
	return findings
}
