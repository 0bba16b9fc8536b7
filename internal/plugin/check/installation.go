package check

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
)

// report returns every finding but those of the search for stuck objects.
func (s *snapshot) report() Report {
	report := Report{
		Findings: append([]Finding{s.checkCRD(), s.checkServer()}, s.checkOrphanedWebhooks()...), Rings: []Ring{},
	}
	if s.ringsErr == nil && len(s.rings) == 0 {
		report.Findings = append(report.Findings, couldNotTell(reachability, Skipped, reachQuestion, "there is no Ring yet",
			"Apply a Ring, and run this again. kubectl signet plan -f ring.yaml previews one."))
	}
	for _, ring := range s.rings {
		report.Rings = append(report.Rings, Ring{ring.Name, s.checkRing(ring)})
	}
	return report
}

func (s *snapshot) checkCRD() Finding {
	switch {
	case errors.Is(s.ringsErr, cluster.ErrNoCRD):
		return problemf(installation,
			"Check --context, or install Signet. If it was removed, kubectl signet cleanup --all takes off what it left.",
			"Signet is not installed in this cluster: it has no rings.signet.dev")
	case s.ringsErr != nil:
		return unreadable(installation, "how the Rings are", s.ringsErr)
	default:
		return okf(installation, "The Ring CRD is served")
	}
}

func (s *snapshot) checkServer() Finding {
	if s.leaderErr != nil {
		return unreadable(installation, "whether a server is running", s.leaderErr)
	}
	if s.leader.State == cluster.Live && !s.leaderRenewed {
		// A Lease looks live for a while after its server was killed.
		return okf(installation, "%s, as of %s ago", s.leader, max(s.now.Sub(s.leader.Renewed), 0).Round(time.Second))
	}
	if !s.leader.State.Dead() {
		return okf(installation, "%s", s.leader)
	}
	nextStep := fmt.Sprintf("Start the server, or see why it does not lead: kubectl -n %s describe pods, and its log.",
		s.serverNamespace())
	if len(s.rings) == 0 {
		return problemf(installation, nextStep, "%s", s.leader)
	}
	return problemf(installation, nextStep+" If it was uninstalled, run kubectl signet cleanup --all.",
		"%s. Nobody is writing the Rings' status, so every condition is stale", s.leader)
}

// checkOrphanedWebhooks finds webhook configurations that have outlived their Ring.
func (s *snapshot) checkOrphanedWebhooks() (findings []Finding) {
	if !s.allRings || (s.ringsErr != nil && !errors.Is(s.ringsErr, cluster.ErrNoCRD)) {
		return nil
	}
	if s.configsErr != nil && len(s.rings) == 0 {
		return []Finding{unreadable(installation, "whether a webhook configuration has outlived its Ring", s.configsErr)}
	}
	for _, config := range s.configs {
		name := config.Labels[v1alpha1.LabelRing]
		if !slices.ContainsFunc(s.rings, func(ring ringState) bool { return ring.Name == name }) {
			findings = append(findings, problemf(installation, "Run kubectl signet cleanup "+name+".",
				"The webhook configuration %s has no Ring, and may delay or refuse requests", config.Name))
		}
	}
	return findings
}
