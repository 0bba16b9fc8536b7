package explain

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/text"
)

// Report is the output of kubectl signet explain.
type Report struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Creator   string `json:"creator,omitempty"`
	// DeletionTimestamp is set while the object is being deleted.
	DeletionTimestamp *time.Time `json:"deletionTimestamp,omitempty"`
	// DeletionGracePeriodSeconds is how long before DeletionTimestamp the deletion was asked for.
	DeletionGracePeriodSeconds int64       `json:"deletionGracePeriodSeconds,omitempty"`
	Finalizers                 []Finalizer `json:"finalizers,omitempty"`
	Rings                      []Ring      `json:"rings"`
	// Problems are those that belong to no existing Ring.
	Problems []Problem `json:"problems,omitempty"`
}

// Finalizer is one of the object's finalizers, and what it waits for once the object is deleted.
type Finalizer struct {
	Name     string `json:"name"`
	WaitsFor string `json:"waitsFor"`
}

// Ring is the object's state in one Ring.
type Ring struct {
	Name    string `json:"name"`
	InScope bool   `json:"inScope"`
	// Reason says why the object is in scope, or why not.
	Reason string `json:"reason"`
	// Shared is whether every member on the Go library caches the object although it is not in scope.
	Shared bool `json:"shared,omitempty"`
	// Advice says what to add to the Ring, or to change, so that an object which is left out gets a partition.
	Advice string `json:"advice,omitempty"`
	// Key is the partition key of the object's topmost owner, or else its own.
	Key string `json:"key,omitempty"`
	// Partition is the one that the object is stamped with. TargetPartition is set if it belongs in another.
	Partition       *int `json:"partition,omitempty"`
	TargetPartition *int `json:"targetPartition,omitempty"`
	// Pool is the one that Partition belongs to, if any.
	Pool   string  `json:"pool,omitempty"`
	Holder *Holder `json:"holder,omitempty"`
	// Held is whether the object has a holder that is not known to have stopped, or to leave its partition unserved.
	Held       bool        `json:"held"`
	Owner      *Owner      `json:"owner,omitempty"`
	Dependents []Dependent `json:"dependents,omitempty"`
	// Condition is the one that a Builtin ring keeps on the object, as "Reason: message".
	Condition string    `json:"condition,omitempty"`
	Problems  []Problem `json:"problems,omitempty"`
}

// Holder is the member that the table gives the object to.
type Holder struct {
	Name  string        `json:"name"`
	State cluster.State `json:"state"`
}

// Owner is the owner that the object names.
type Owner struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Missing is whether the owner is known not to exist.
	Missing bool `json:"missing,omitempty"`
	// ByExpression is whether a nameExpression names the owner, rather than an existing ownerReference.
	ByExpression bool `json:"byExpression,omitempty"`
	// NoReference says why the object has no reference to the owner, and so will not be deleted with it.
	NoReference string `json:"noReference,omitempty"`
}

// Dependent is an object of the Ring's resources that has an ownerReference to its parent in the tree.
type Dependent struct {
	Kind string `json:"kind"`
	// Namespace is set only below a cluster-scoped owner.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Deleting  bool   `json:"deleting,omitempty"`
	Paused    bool   `json:"paused,omitempty"`
	// Finalizers are set only while the dependent is being deleted.
	Finalizers []string    `json:"finalizers,omitempty"`
	Dependents []Dependent `json:"dependents,omitempty"`
}

// Problem is something wrong, and what to do about it.
type Problem struct {
	Message  string `json:"message"`
	NextStep string `json:"nextStep"`
}

// maxDependentsShown is how many dependents of one owner the tree shows. JSON and YAML have them all.
const maxDependentsShown = 25

// Print writes the report as text.
func (r Report) Print(page *display.Page) {
	page.Linef(display.Strong, "%s", scan.FormatName(r.Kind, r.Namespace, r.Name))
	field(page, display.Plain, "Creator", cmp.Or(r.Creator, "not recorded"))
	heading := "Deleting it would wait for:"
	if r.DeletionTimestamp != nil {
		grace := time.Duration(r.DeletionGracePeriodSeconds) * time.Second
		deleted := r.DeletionTimestamp.Add(-grace).Format(time.RFC3339)
		if grace > 0 {
			deleted += ", with a grace period of " + grace.String()
		}
		field(page, display.Caution, "Deleted", deleted)
		heading = "Its deletion is waiting for:"
	}
	printProblems(page, r.Problems)

	if len(r.Rings) == 0 {
		page.Gap()
		page.Linef(display.Plain, "There are no Rings.")
	}
	for _, ring := range r.Rings {
		page.Gap()
		ring.print(page)
	}
	var waits []string
	for _, finalizer := range r.Finalizers {
		waits = append(waits, finalizer.Name+": "+finalizer.WaitsFor)
	}
	page.List(display.Strong, heading, waits, len(waits))
}

func (r Ring) print(page *display.Page) {
	if !r.InScope {
		page.Linef(display.Plain, "Ring %s: not in scope: %s", r.Name, r.Reason)
		if r.Shared {
			field(page, display.Plain, "Shared",
				"it gets no stamp and no holder, and every member on the Go library caches it as an input")
		}
		field(page, display.Plain, "To include", r.Advice)
		printProblems(page, r.Problems)
		return
	}
	page.Linef(display.Strong, "Ring %s: in scope: %s", r.Name, r.Reason)
	field(page, display.Plain, "Key", text.Clip(r.Key, 400))
	partition := "none"
	if r.Partition != nil {
		partition = fmt.Sprint(*r.Partition)
	}
	if r.TargetPartition != nil {
		partition += fmt.Sprintf(" (it belongs in %d)", *r.TargetPartition)
	}
	field(page, display.Plain, "Partition", partition)
	field(page, display.Plain, "Pool", r.Pool)

	tone, holder := display.Bad, "none"
	if r.Holder != nil {
		holder = fmt.Sprintf("%s (%s)", r.Holder.Name, r.Holder.State)
	}
	if r.Held {
		tone = display.Good
	}
	field(page, tone, "Holder", holder)
	if r.Owner != nil {
		field(page, display.Plain, "Owner", r.Owner.describe())
	}
	field(page, display.Plain, "Condition", r.Condition)
	if len(r.Dependents) > 0 {
		page.Linef(display.Plain, "  Dependents:")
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

func printTree(page *display.Page, indent string, dependents []Dependent) {
	for i, d := range dependents {
		if i == maxDependentsShown {
			page.Linef(display.Plain, "%s└── and %d more", indent, len(dependents)-i)
			return
		}
		branch, below := "├── ", "│   "
		if i == len(dependents)-1 {
			branch, below = "└── ", "    "
		}
		tone, line := display.Plain, scan.FormatName(d.Kind, d.Namespace, d.Name)
		if d.Deleting {
			tone = display.Caution
			line += " (being deleted; waits for " + cmp.Or(strings.Join(d.Finalizers, ", "), "its grace period") + ")"
		}
		if d.Paused {
			tone, line = display.Caution, line+" (paused)"
		}
		page.Linef(tone, "%s%s%s", indent, branch, line)
		printTree(page, indent+below, d.Dependents)
	}
}

func printProblems(page *display.Page, problems []Problem) {
	for _, problem := range problems {
		field(page, display.Bad, "Problem", problem.Message)
		field(page, display.Plain, "Next step", problem.NextStep)
	}
}

func field(page *display.Page, tone display.Tone, label, value string) {
	if value != "" {
		page.Linef(tone, "  %-11s %s", label+":", value)
	}
}
