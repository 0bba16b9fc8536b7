package check

import (
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/membership"
	"github.com/signet-k8s/signet/internal/plugin/text"
	"github.com/signet-k8s/signet/internal/ringstatus"
)

// judgeMembers goes by the Leases as well as the conditions, because the Leases are right without a server.
func (s *snapshot) judgeMembers(ring ringState) (findings []Finding) {
	const aliveQuestion = "whether the members are alive"
	var dead, problems []string
	whoHas := map[string][]string{}
	for _, member := range ring.members {
		if member.State.Dead() {
			dead = append(dead, member.Name)
		} else if member.Problem != "" {
			problems, whoHas[member.Problem] = append(problems, member.Problem), append(whoHas[member.Problem], member.Name)
		}
	}

	// The Leases say the same as MemberNotServing, and in full.
	if c := ringstatus.Current(ring.Ring, v1alpha1.ConditionAssigned); c == nil || c.Reason != v1alpha1.ReasonMemberNotServing || len(problems) == 0 {
		findings = append(findings, s.judgeCondition(members, ring, v1alpha1.ConditionAssigned, "whether every partition has a holder"))
	}
	if c := ringstatus.Current(ring.Ring, v1alpha1.ConditionLeasesValid); c != nil && !isTrue(c) {
		findings = append(findings, s.judgeUntrue(members, ring, c))
	}
	slices.Sort(problems)
	for _, problem := range slices.Compact(problems) {
		findings = append(findings, problemf(members, nextStep(ring, v1alpha1.ReasonMemberNotServing),
			"%s cannot serve: %s", text.Enumerate(whoHas[problem], namesInMessage), problem))
	}

	switch {
	case ring.membersErr != nil:
		findings = append(findings, unreadable(members, aliveQuestion, ring.membersErr))
	case len(membership.Of(ring.Ring).Names) > 0:
		findings = append(findings, couldNotTell(members, Skipped, aliveQuestion, "the Ring lists its shards by name, and reads no Leases", ""))
	case len(dead) > 0:
		findings = append(findings, problemf(members, "Look at those members' Pods. A running server hands their partitions on within the Lease's duration.",
			"The table names %s with no live Lease: %s", text.Count(len(dead), "member"), text.Enumerate(dead, namesInMessage)))
	case len(ring.members) > 0 && len(problems) == 0:
		findings = append(findings, okf(members, "%s with a live Lease", text.Count(len(ring.members), "member")))
	}
	return findings
}
