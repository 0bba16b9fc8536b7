package explain

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/signet-k8s/signet/internal/plugin/text"
)

// maxBranches is how many dependents of one owner the tree shows. JSON and YAML have them all.
const maxBranches = 25

// Print lays the report out for people.
func (r Report) Print(page *text.Page) {
	page.Linef(text.Strong, "%s", name(r.Kind, r.Namespace, r.Name))
	field(page, text.Plain, "Creator", cmp.Or(r.Creator, "not recorded"))
	heading := "Deleting it would wait for:"
	if r.DeletionTimestamp != nil {
		grace := time.Duration(r.DeletionGracePeriodSeconds) * time.Second
		deleted := r.DeletionTimestamp.Add(-grace).Format(time.RFC3339)
		if grace > 0 {
			deleted += ", with a grace period of " + grace.String()
		}
		field(page, text.Caution, "Deleted", deleted)
		heading = "Its deletion is waiting for:"
	}
	printProblems(page, r.Problems)

	if len(r.Rings) == 0 {
		page.Gap()
		page.Linef(text.Plain, "There are no Rings.")
	}
	for _, ring := range r.Rings {
		page.Gap()
		ring.print(page)
	}
	var waits []string
	for _, finalizer := range r.Finalizers {
		waits = append(waits, finalizer.Name+": "+finalizer.WaitsFor)
	}
	page.List(text.Strong, heading, waits, len(waits))
}

func (r Ring) print(page *text.Page) {
	if !r.InScope {
		page.Linef(text.Plain, "Ring %s: not in scope: %s", r.Name, r.Reason)
		printProblems(page, r.Problems)
		return
	}
	page.Linef(text.Strong, "Ring %s: in scope: %s", r.Name, r.Reason)
	field(page, text.Plain, "Key", text.Clip(r.Key, 400))
	partition := "none"
	if r.Partition != nil {
		partition = fmt.Sprint(*r.Partition)
	}
	if r.TargetPartition != nil {
		partition += fmt.Sprintf(" (it belongs in %d)", *r.TargetPartition)
	}
	field(page, text.Plain, "Partition", partition)

	tone, holder := text.Bad, "none"
	if r.Holder != nil {
		holder = fmt.Sprintf("%s (%s)", r.Holder.Name, r.Holder.State)
	}
	if r.Held {
		tone = text.Good
	}
	field(page, tone, "Holder", holder)
	if r.Owner != nil {
		field(page, text.Plain, "Owner", r.Owner.describe())
	}
	field(page, text.Plain, "Condition", r.Condition)
	if len(r.Dependents) > 0 {
		page.Linef(text.Plain, "  Dependents:")
		printTree(page, "  ", r.Dependents)
	}
	printProblems(page, r.Problems)
}

func (o Owner) describe() string {
	description := o.Kind + "/" + o.Name
	if o.ByExpression {
		description += ", by nameExpression"
	}
	if o.NoReference != "" {
		description += "; not deleted with it, because " + o.NoReference
	}
	if o.Missing {
		description += " (does not exist)"
	}
	return description
}

func printTree(page *text.Page, indent string, dependents []Dependent) {
	for i, d := range dependents {
		if i == maxBranches {
			page.Linef(text.Plain, "%s└── and %d more", indent, len(dependents)-i)
			return
		}
		branch, below := "├── ", "│   "
		if i == len(dependents)-1 {
			branch, below = "└── ", "    "
		}
		tone, line := text.Plain, name(d.Kind, d.Namespace, d.Name)
		if d.Deleting {
			tone, line = text.Caution, line+" (being deleted; waits for "+cmp.Or(strings.Join(d.Finalizers, ", "), "its grace period")+")"
		}
		if d.Paused {
			tone, line = text.Caution, line+" (paused)"
		}
		page.Linef(tone, "%s%s%s", indent, branch, line)
		printTree(page, indent+below, d.Dependents)
	}
}

func printProblems(page *text.Page, problems []Problem) {
	for _, problem := range problems {
		field(page, text.Bad, "Problem", problem.Message)
		field(page, text.Plain, "Next step", problem.NextStep)
	}
}

func field(page *text.Page, tone text.Tone, label, value string) {
	if value != "" {
		page.Linef(tone, "  %-11s %s", label+":", value)
	}
}

func name(kind, namespace, name string) string {
	if namespace != "" {
		name += " in " + namespace
	}
	return kind + "/" + name
}
