package plan

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/balance"
	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/text"
)

// Report is the output of kubectl signet plan.
type Report struct {
	Rings []Ring `json:"rings"`
}

// Ring is the plan for one Ring.
type Ring struct {
	Name string `json:"name"`
	// Exists is whether the plan is for an edit, and Unchanged whether that leaves the spec as it is.
	Exists     bool       `json:"exists"`
	Unchanged  bool       `json:"unchanged,omitempty"`
	Partitions int        `json:"partitions"`
	Resources  []Resource `json:"resources"`
	Total      Counts     `json:"total"`
	// Rewritten counts the objects on which any stamp would change.
	Rewritten int                     `json:"rewritten"`
	BalanceBy v1alpha1.BalanceMeasure `json:"balanceBy"`
	Pins      []Pin                   `json:"pins,omitempty"`
	Pools     []balance.Pool          `json:"pools,omitempty"`
	// Unassigned are the partitions that no member would hold.
	Unassigned string   `json:"unassigned,omitempty"`
	Members    []Member `json:"members"`
	// MembersAssumed is whether the Members are made up, to show a balance.
	MembersAssumed bool  `json:"membersAssumed"`
	HeaviestKeys   []Key `json:"heaviestKeys"`
	// FirstNewOwners and FirstFailures name some of what Total.GainOwner and Total.Failed count.
	FirstNewOwners []Dependent `json:"firstNewOwners,omitempty"`
	FirstFailures  []Failure   `json:"firstFailures,omitempty"`
	// FirstMissingOwners and FirstNoReferences name some of what Total.OwnerMissing and Total.NoReference count.
	FirstMissingOwners []Dependent `json:"firstMissingOwners,omitempty"`
	FirstNoReferences  []Dependent `json:"firstNoReferences,omitempty"`
	// Held counts the objects that the backfill would not patch, because more than their stamps would change. FirstHeld
	// names some.
	Held      int      `json:"held,omitempty"`
	FirstHeld []Held   `json:"firstHeld,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
}

// Resource is what happens to the objects of one resource.
type Resource struct {
	Resource string `json:"resource"`
	Counts
}

// Counts says how many objects each kind of change applies to.
type Counts struct {
	Objects       int `json:"objects"`
	InScope       int `json:"inScope"`
	GainStamp     int `json:"gainStamp"`
	GainOwner     int `json:"gainOwner"`
	GainFinalizer int `json:"gainFinalizer"`
	Move          int `json:"move"`
	LoseStamp     int `json:"loseStamp"`
	LoseOwner     int `json:"loseOwner"`
	LoseFinalizer int `json:"loseFinalizer"`
	// OwnerMissing counts the objects that name an owner that does not exist.
	OwnerMissing int `json:"ownerMissing"`
	// NoReference counts the objects whose owner exists, but that get no ownerReference to it.
	NoReference int `json:"noReference"`
	// Failed counts the objects on which an expression fails.
	Failed int `json:"failed"`
	// Shared counts the objects that get no stamp, and that every member on the Go library caches.
	Shared int `json:"shared"`
}

// Member is a member's share once everything has moved.
type Member struct {
	Name   string `json:"name"`
	Pool   string `json:"pool,omitempty"`
	Weight int    `json:"weight,omitempty"`
	Share
	// Before is the share now. It is absent if the Ring has no members yet, or these are made up.
	Before *Share `json:"before,omitempty"`
}

// Share is what one member holds.
type Share struct {
	PartitionCount int `json:"partitionCount"`
	Objects        int `json:"objects"`
	// Work is in milliseconds a second. It is absent unless the Ring would balance by it and it has been reported.
	Work *int `json:"work,omitempty"`
}

// Pin is a key whose pool would change. A key that is not pinned has no pool.
type Pin struct {
	Key
	Pool       string `json:"pool,omitempty"`
	PoolBefore string `json:"poolBefore,omitempty"`
}

// Key counts the objects, dependents included, that share a partition key and so always share a member.
type Key struct {
	Key       string `json:"key"`
	Partition int    `json:"partition"`
	Objects   int    `json:"objects"`
}

// Dependent is an object and the owner that it names.
type Dependent struct {
	Object string `json:"object"`
	Owner  string `json:"owner"`
	// Reason says why the object gets no ownerReference. It is empty if it gets one once the owner exists.
	Reason string `json:"reason,omitempty"`
}

// Failure is an object on which an expression fails.
type Failure struct {
	Object   string   `json:"object"`
	Messages []string `json:"messages"`
}

// Print writes the report as text.
func (r Report) Print(page *display.Page) {
	for _, ring := range r.Rings {
		verb := "would be created"
		if ring.Unchanged {
			verb = "is unchanged"
		} else if ring.Exists {
			verb = "would be updated"
		}
		page.Gap()
		page.Linef(display.Strong, "Ring %s %s, with %d of %s in scope.", ring.Name, verb, ring.Total.InScope,
			text.Count(ring.Total.Objects, "object"))
		ring.printChanges(page)
		ring.printPins(page)
		balance.PrintPools(page, ring.Pools)
		ring.printBalance(page)

		var failures []string
		for _, f := range ring.FirstFailures {
			failures = append(failures, f.Object+": "+strings.Join(f.Messages, "; "))
		}
		page.List(display.Caution, "These gain an owner, and will be deleted when it is:", describe(ring.FirstNewOwners, ""),
			ring.Total.GainOwner)
		page.List(display.Caution, "These follow an owner, but get no reference to it:",
			describe(ring.FirstNoReferences, ", because "), ring.Total.NoReference)
		page.List(display.Caution, "These wait for an owner that was not found:",
			describe(ring.FirstMissingOwners, "; it will get no reference, because "), ring.Total.OwnerMissing)
		page.List(display.Bad, fmt.Sprintf("An expression fails on %s:", text.Count(ring.Total.Failed, "object")), failures,
			ring.Total.Failed)
		ring.printHeld(page)
		page.List(display.Caution, "Warnings:", ring.Warnings, len(ring.Warnings))
	}
	page.Gap()
	page.Linef(display.Plain, "Nothing was written.")
}

func (r Ring) printHeld(page *display.Page) {
	var lines []string
	waysOn := sets.New[string]()
	for _, held := range r.FirstHeld {
		waysOn.Insert(held.WayOn)
		lines = append(lines, held.Object+": "+held.Reason)
	}
	page.List(display.Caution, "These would be held back, because a patch would change more than their stamps:",
		lines, r.Held)
	for _, wayOn := range sets.List(waysOn) {
		page.Linef(display.Plain, "%s.", wayOn)
	}
}

func describe(dependents []Dependent, beforeReason string) (lines []string) {
	for _, d := range dependents {
		line := d.Object + ": " + d.Owner
		if d.Reason != "" {
			line += beforeReason + d.Reason
		}
		lines = append(lines, line)
	}
	return lines
}

func (r Ring) printChanges(page *display.Page) {
	row := func(name string, c Counts) display.Row {
		return display.Cells(display.Plain, name, c.Objects, c.InScope, c.GainStamp, c.GainOwner, c.GainFinalizer, c.Move,
			c.LoseStamp)
	}
	rows := []display.Row{
		display.Cells(display.Strong, "RESOURCE", "OBJECTS", "IN SCOPE", "GAIN STAMP", "GAIN OWNER", "GAIN FINALIZER", "MOVE",
			"LOSE STAMP"),
	}
	for _, res := range r.Resources {
		rows = append(rows, row(res.Resource, res.Counts))
	}
	page.Gap()
	page.Table(append(rows, row("total", r.Total))...)
	if r.Exists {
		page.Gap()
		page.Linef(display.Plain, "%s would be rewritten.", text.Count(r.Rewritten, "object"))
	}

	var also []string
	note := func(n int, what string) {
		if n > 0 {
			also = append(also, text.Count(n, "object")+" would "+what)
		}
	}
	note(r.Total.LoseOwner, "lose the ownerReference that Signet stamped")
	note(r.Total.LoseFinalizer, "lose Signet's finalizer")
	note(
		r.Total.Shared,
		"get no stamp, and be in every member's cache, if it uses the Go library (whenUnowned: Hide keeps them out)",
	)
	page.List(display.Plain, "Also:", also, len(also))
}

func (r Ring) printPins(page *display.Page) {
	var lines []string
	for _, pin := range r.Pins {
		what := "is pinned to pool " + pin.Pool
		if pin.Pool == "" {
			what = "is unpinned from pool " + pin.PoolBefore
		} else if pin.PoolBefore != "" {
			what = "goes from pool " + pin.PoolBefore + " to " + pin.Pool
		}
		lines = append(lines, fmt.Sprintf("%s %s: %s, in partition %d", text.Clip(pin.Key.Key, 120), what,
			text.Count(pin.Objects, "object"), pin.Partition))
	}
	page.List(display.Plain, "Keys:", lines, len(lines))
}

// beforeAndAfter returns a figure of the member's share, with the present one first if that differs.
func (m Member) beforeAndAfter(figure func(Share) *int) string {
	after := figure(m.Share)
	if after == nil {
		return ""
	}
	if before := figure(*cmp.Or(m.Before, &m.Share)); before != nil && *before != *after {
		return fmt.Sprintf("%d -> %d", *before, *after)
	}
	return fmt.Sprint(*after)
}

func (r Ring) printBalance(page *display.Page) {
	if r.Total.InScope == 0 {
		return
	}
	heading := "Balance"
	if r.BalanceBy != v1alpha1.BalanceByPartitions {
		heading += " by " + strings.ToLower(string(r.BalanceBy))
	}
	if r.MembersAssumed {
		heading += " with " + text.Count(len(r.Members)-len(r.Pools), "member") + " (--members sets the number)"
		if len(r.Pools) > 0 {
			heading += ", and one for each pool"
		}
	}
	page.Gap()
	page.Linef(display.Plain, "%s:", heading)
	allWork := 0
	for _, m := range r.Members {
		allWork += ptr.Deref(m.Work, 0)
	}
	rows := []display.Row{display.Cells(display.Strong, "MEMBER", "LOAD", "PARTITIONS", "OBJECTS")}
	for _, m := range r.Members {
		bar := display.Bar(m.Objects, r.Total.InScope)
		if allWork > 0 {
			bar = display.Bar(ptr.Deref(m.Work, 0), allWork)
		}
		rows = append(rows, display.Cells(display.Plain, m.Name, bar,
			m.beforeAndAfter(func(s Share) *int {
				return &s.PartitionCount
			}), m.beforeAndAfter(func(s Share) *int { return &s.Objects })))
	}
	display.AddColumn(rows, "WORK, MS/S", r.Members, func(m Member) string {
		return m.beforeAndAfter(func(s Share) *int { return s.Work })
	})
	display.AddColumn(rows, "POOL", r.Members, func(m Member) string { return m.Pool })
	display.AddColumnWithDefault(rows, "WEIGHT", "1", r.Members, func(m Member) string { return balance.Weight(m.Weight) })
	page.Table(rows...)
	if r.Unassigned != "" {
		page.Linef(display.Bad, "  No member would hold these partitions: %s",
			text.Enumerate(strings.Split(r.Unassigned, ","), 8))
	}

	if len(r.HeaviestKeys) == 0 {
		return
	}
	rows = []display.Row{display.Cells(display.Strong, "OBJECTS", "PARTITION", "KEY")}
	for _, key := range r.HeaviestKeys {
		rows = append(rows, display.Cells(display.Plain, key.Objects, key.Partition, text.Clip(key.Key, 120)))
	}
	page.Gap()
	page.Linef(display.Plain, "Keys with the most objects:")
	page.Table(rows...)
}
