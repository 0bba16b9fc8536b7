package status

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/text"
)

// Print lays the report out for people.
func (r Report) Print(page *text.Page) {
	r.Server.print(page)
	if len(r.Rings) == 0 {
		page.Gap()
		page.Linef(text.Plain, "There are no Rings. Preview one with kubectl signet plan -f ring.yaml")
	}
	for _, ring := range r.Rings {
		page.Gap()
		page.Linef(text.Strong, "Ring %s: %s, %s, epoch %d", ring.Name, ring.Type, text.Count(ring.Partitions, "partition"), ring.Epoch)
		ring.printConditions(page)
		page.Gap()
		ring.printMembers(page)
		problems := ring.problems()
		page.List(text.Bad, "Members that cannot serve:", problems, len(problems))
		handovers := ring.handovers()
		page.List(text.Caution, "Handovers under way:", handovers, len(handovers))
		if objects := ring.Objects; objects != nil {
			tone := text.Plain
			if objects.Unheld+objects.Waiting > 0 {
				tone = text.Caution
			}
			page.Gap()
			page.Linef(tone, "Objects: %d stamped, %d with no live holder, %d waiting for a stamp", objects.Stamped, objects.Unheld, objects.Waiting)
			page.List(text.Caution, "Waiting for a stamp (kubectl signet explain says why):", objects.FirstWaiting, objects.Waiting)
		}
		page.List(text.Caution, "Warnings:", ring.Warnings, len(ring.Warnings))
	}
}

func (s Server) print(page *text.Page) {
	switch {
	case s.State.Dead():
		page.Linef(text.Bad, "%s.", s.Message)
		page.Linef(text.Bad, "Nobody is writing the Rings' status, so every condition is stale. kubectl signet check says what to do.")
	case s.State == cluster.Unknown:
		page.Linef(text.Caution, "%s", s.Message)
	}
}

func (r Ring) printConditions(page *text.Page) {
	var rows []text.Row
	for _, c := range r.Conditions {
		tone, status := text.Good, string(c.Status)
		if r.Stale {
			tone, status = text.Caution, status+" (stale)"
		}
		if (c.Status == metav1.ConditionTrue) == (c.Type == v1alpha1.ConditionStalled) {
			tone = text.Bad
		}
		rows = append(rows, text.Cells(tone, c.Type, status, c.Message))
	}
	page.Table(rows...)
}

func (r Ring) printMembers(page *text.Page) {
	if len(r.Members) == 0 {
		page.Linef(text.Bad, "  No members: nothing reconciles this Ring's objects.")
		return
	}
	rows := []text.Row{text.Cells(text.Strong, "MEMBER", "STATE", "SHARE", "PARTITIONS", "OBJECTS")}
	unassigned := r.Partitions
	for _, m := range r.Members {
		tone, objects := text.Plain, "?"
		if m.State.Dead() || m.Problem != "" {
			tone = text.Bad
		} else if m.State == cluster.Leaving {
			tone = text.Caution
		}
		if m.Objects != nil {
			objects = fmt.Sprint(*m.Objects)
		}
		unassigned -= m.PartitionCount
		rows = append(rows, text.Cells(tone, m.Name, m.State, text.Bar(m.PartitionCount, r.Partitions), m.PartitionCount, objects))
	}
	if unassigned > 0 {
		rows = append(rows, text.Cells(text.Caution, "(nobody)", "", text.Bar(unassigned, r.Partitions), unassigned))
	}
	page.Table(rows...)
}

func (r Ring) problems() (lines []string) {
	for _, m := range r.Members {
		if m.Problem != "" {
			lines = append(lines, m.Name+": "+m.Problem)
		}
	}
	return lines
}

func (r Ring) handovers() (lines []string) {
	for _, m := range r.Members {
		if m.ReleasingCount > 0 {
			lines = append(lines, fmt.Sprintf("waiting for %s to let go of %s: %s", m.Name, text.Count(m.ReleasingCount, "partition"), text.Clip(m.Releasing, 60)))
		}
		if m.Draining > 0 {
			lines = append(lines, fmt.Sprintf("waiting for %s to answer the drain of %s", m.Name, text.Count(m.Draining, "object")))
		}
	}
	return lines
}
