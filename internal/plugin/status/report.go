package status

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/plugin/balance"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/text"
)

// Report is the output of kubectl signet status.
type Report struct {
	Server Server `json:"server"`
	Rings  []Ring `json:"rings"`
	// EventsError is why the Rings' Events could not be read.
	EventsError string `json:"eventsError,omitempty"`
}

// Server says whether a server is writing the Rings' status. It leaves out the time of the last renewal,
// because a watch would then see a change in every report.
type Server struct {
	State   cluster.State `json:"state"`
	Message string        `json:"message"`
}

// Ring is the state of one Ring.
type Ring struct {
	Name       string               `json:"name"`
	Type       v1alpha1.MembersType `json:"type"`
	Partitions int                  `json:"partitions"`
	Epoch      int64                `json:"epoch"`
	Conditions []metav1.Condition   `json:"conditions"`
	// Deleting is whether the Ring is being deleted.
	Deleting bool `json:"deleting,omitempty"`
	// Stale is whether no server is running, so that the conditions and the table may be out of date.
	Stale   bool     `json:"stale,omitempty"`
	Members []Member `json:"members"`
	// Unassigned are the partitions that no member may act on, such as "0-119".
	Unassigned string `json:"unassigned"`
	// PinnedPartitions counts those of pinned keys, which Partitions leaves out.
	PinnedPartitions int                     `json:"pinnedPartitions,omitempty"`
	BalanceBy        v1alpha1.BalanceMeasure `json:"balanceBy"`
	// LoadMeasure is the unit of every Load: Objects, or Work in milliseconds a second. It is absent if there is no load.
	LoadMeasure   v1alpha1.BalanceMeasure `json:"loadMeasure,omitempty"`
	MembersNeeded int                     `json:"membersNeeded,omitempty"`
	Pools         []balance.Pool          `json:"pools,omitempty"`
	Hottest       []HotPartition          `json:"hottest,omitempty"`
	// Events are the latest few, oldest first.
	Events []Event `json:"events,omitempty"`
	// Objects is absent if they could not be listed.
	Objects  *Objects `json:"objects,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Member is one member and its share.
type Member struct {
	Name           string        `json:"name"`
	State          cluster.State `json:"state"`
	Partitions     string        `json:"partitions"`
	PartitionCount int           `json:"partitionCount"`
	Cordoned       bool          `json:"cordoned,omitempty"`
	// Releasing are the partitions whose handover waits for this member.
	Releasing      string `json:"releasing,omitempty"`
	ReleasingCount int    `json:"releasingCount,omitempty"`
	// ServingCount counts those of them that it serves meanwhile.
	ServingCount int `json:"servingCount,omitempty"`
	// Unserved are the partitions that it is granted and is not working on.
	Unserved      string `json:"unserved,omitempty"`
	UnservedCount int    `json:"unservedCount,omitempty"`
	Objects       *int   `json:"objects,omitempty"`
	// Draining counts the objects whose move waits for this member.
	Draining int `json:"draining,omitempty"`
	// Problem is the reason that the member gives for not serving.
	Problem string `json:"problem,omitempty"`
	// Revision and Pod are what the member says on its Lease.
	Revision string `json:"revision,omitempty"`
	Pod      string `json:"pod,omitempty"`
	// Pool and Weight are absent unless the member's Lease or the Ring states them.
	Pool   string `json:"pool,omitempty"`
	Weight int    `json:"weight,omitempty"`
	// Activity is absent unless the member reports it.
	Activity *activity.Report `json:"activity,omitempty"`
	// Load is absent if it is not known. LoadRatio is the load over the mean of the member's pool, allowing for weights.
	Load      *int     `json:"load,omitempty"`
	LoadRatio *float64 `json:"loadRatio,omitempty"`
	// Unmeasured counts the partitions that Load leaves out, as it does for a few seconds after a move.
	Unmeasured int `json:"unmeasured,omitempty"`
}

// Objects counts a Ring's objects.
type Objects struct {
	// Stamped counts the objects that have a partition, and Unheld those of them that no live member holds.
	Stamped int `json:"stamped"`
	Unheld  int `json:"unheld"`
	// Unserved counts those whose holder is alive, but is not working on their partition.
	Unserved int `json:"unserved,omitempty"`
	// Waiting counts the objects that are yet to get, change or lose a stamp. FirstWaiting names the first few.
	Waiting      int      `json:"waiting"`
	FirstWaiting []string `json:"firstWaiting,omitempty"`
}

// Print writes the report as text.
func (r Report) Print(page *display.Page) {
	r.Server.print(page)
	if len(r.Rings) == 0 {
		page.Gap()
		page.Linef(display.Plain, "There are no Rings. Preview one with kubectl signet plan -f ring.yaml")
	}
	for _, ring := range r.Rings {
		page.Gap()
		partitions := text.Count(ring.Partitions, "partition")
		if ring.PinnedPartitions > 0 {
			partitions += fmt.Sprintf(" and %d for pinned keys", ring.PinnedPartitions)
		}
		page.Linef(display.Strong, "Ring %s: %s, %s, epoch %d", ring.Name, ring.Type, partitions, ring.Epoch)
		ring.printConditions(page)
		page.Gap()
		ring.printMembers(page)
		ring.printActivity(page)
		ring.printLoad(page)
		ring.printHottest(page)
		balance.PrintPools(page, ring.Pools)
		ring.printProblemsAndHandovers(page)
		if objects := ring.Objects; objects != nil && ring.Deleting {
			page.Gap()
			page.Linef(display.Plain, "Objects: %d still stamped", objects.Stamped)
		} else if objects != nil {
			tone := display.Plain
			if objects.Unheld+objects.Unserved+objects.Waiting > 0 {
				tone = display.Caution
			}
			page.Gap()
			page.Linef(tone, "Objects: %d stamped, %d with no live holder, %d waiting for a stamp", objects.Stamped,
				objects.Unheld, objects.Waiting)
			if objects.Unserved > 0 {
				page.Linef(display.Bad, "Unserved: %s in partitions that their holder is not working on",
					text.Count(objects.Unserved, "object"))
			}
			page.List(display.Caution, "Waiting for a stamp (kubectl signet explain says why):", objects.FirstWaiting,
				objects.Waiting)
		}
		ring.printEvents(page)
		page.List(display.Caution, "Warnings:", ring.Warnings, len(ring.Warnings))
	}
	if r.EventsError != "" {
		page.Gap()
		page.Linef(display.Plain, "Events are not shown: %s", r.EventsError)
	}
}

func (s Server) print(page *display.Page) {
	switch {
	case s.State.Dead():
		page.Linef(display.Bad, "%s.", s.Message)
		page.Linef(
			display.Bad,
			"Nobody is writing the Rings' status, so every condition is stale. kubectl signet check says what to do.",
		)
	case s.State == cluster.Unknown:
		page.Linef(display.Caution, "%s", s.Message)
	}
}

func (r Ring) printConditions(page *display.Page) {
	var rows []display.Row
	for _, c := range r.Conditions {
		tone, status := display.Good, string(c.Status)
		if r.Stale {
			tone, status = display.Caution, status+" (stale)"
		}
		isUneven := c.Type == v1alpha1.ConditionBalanced && c.Status != metav1.ConditionTrue
		isFault := c.Type == v1alpha1.ConditionStalled || c.Type == v1alpha1.ConditionQuarantined
		if isUneven || c.Type == v1alpha1.ConditionCordoned {
			tone = display.Caution // Every object is still served.
		} else if (c.Status == metav1.ConditionTrue) == isFault {
			tone = display.Bad
		}
		rows = append(rows, display.Cells(tone, c.Type, status, c.Message))
	}
	page.Table(rows...)
}

func (r Ring) printMembers(page *display.Page) {
	if len(r.Members) == 0 {
		page.Linef(display.Bad, "  No members: nothing reconciles this Ring's objects.")
		return
	}
	rows := []display.Row{display.Cells(display.Strong, "MEMBER", "STATE", "SHARE", "PARTITIONS", "OBJECTS")}
	total := r.Partitions + r.PinnedPartitions
	unassigned, inTransit := total, 0
	for _, m := range r.Members {
		tone, objects := display.Plain, "?"
		if m.State.Dead() || m.Problem != "" || m.UnservedCount > 0 {
			tone = display.Bad
		} else if m.State == cluster.Leaving || m.State == cluster.Elected || m.Cordoned {
			tone = display.Caution
		}
		if m.Cordoned {
			m.State += ",Cordoned"
		}
		if m.Objects != nil {
			objects = fmt.Sprint(*m.Objects)
		}
		unassigned -= m.PartitionCount + m.ServingCount
		inTransit += m.ServingCount
		rows = append(rows, display.Cells(tone, m.Name, m.State, display.Bar(m.PartitionCount, total),
			m.PartitionCount, objects))
	}
	display.AddColumn(rows, "REVISION", r.Members, func(m Member) string { return m.Revision })
	display.AddColumn(rows, "POD", r.Members, func(m Member) string { return m.Pod })
	if inTransit > 0 {
		rows = append(rows, display.Cells(display.Plain, "(moving)", "Served", display.Bar(inTransit, total), inTransit))
	}
	if unassigned > 0 {
		rows = append(rows, display.Cells(display.Caution, "(nobody)", "", display.Bar(unassigned, total), unassigned))
	}
	page.Table(rows...)
}

func (r Ring) printProblemsAndHandovers(page *display.Page) {
	var problems, unserved, handovers []string
	for _, m := range r.Members {
		if m.Problem != "" {
			problems = append(problems, m.Name+": "+m.Problem)
		}
		if m.UnservedCount > 0 {
			unserved = append(unserved, fmt.Sprintf("%s is not working on %s: %s",
				m.Name, text.Count(m.UnservedCount, "partition"), text.Clip(m.Unserved, 60)))
		}
		if m.State == cluster.Elected {
			handovers = append(handovers,
				m.Name+" was elected while there was no Ring, and works on every object until the Ring is Ready and Backfilled")
		} else if m.ReleasingCount > 0 {
			handovers = append(handovers,
				fmt.Sprintf("waiting for %s to let go of %s: %s", m.Name, text.Count(m.ReleasingCount, "partition"),
					text.Clip(m.Releasing, 60)))
		}
		if m.Draining > 0 {
			handovers = append(handovers,
				fmt.Sprintf("waiting for %s to answer the drain of %s", m.Name, text.Count(m.Draining, "object")))
		}
	}
	page.List(display.Bad, "Members that cannot serve:", problems, len(problems))
	page.List(display.Bad, "Granted but not served:", unserved, len(unserved))
	page.List(display.Caution, "Handovers under way:", handovers, len(handovers))
}
