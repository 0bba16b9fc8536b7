package activity

import (
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// BlockedAfter is how long work must wait, with none finishing, before a member says that it is blocked.
const BlockedAfter = time.Minute

// FreshFor is so short that a kill from outside hardly ever falls into it.
const FreshFor = 250 * time.Millisecond

// MaxWork is the most objects that a member names in one list.
const MaxWork = 64

// Work is an object that a member names, on its Lease or in its termination log.
type Work struct {
	v1alpha1.ObjectName
	// Partition is -1 if the object has none.
	Partition int `json:"partition"`
	// Since is when its reconcile began, in seconds since 1970.
	Since int64 `json:"since,omitempty"`
	// Alone is whether that is the object's trial, during which no other reconcile runs.
	Alone bool `json:"alone,omitempty"`
	// Fresh is whether the object is a suspect, and its first reconcile as one began less than FreshFor ago.
	Fresh bool `json:"fresh,omitempty"`
	// Grows is whether the process has taken much memory during that first reconcile.
	Grows bool `json:"grows,omitempty"`
}

// EncodeWork returns the text that ParseWork reads. It is empty for an empty list.
func EncodeWork(list []Work) string {
	if len(list) == 0 {
		return ""
	}
	text, _ := json.Marshal(list[:min(len(list), MaxWork)]) // It has only numbers and strings.
	return string(text)
}

// ParseWork leaves out whatever the Ring's status could not hold, since that would fail each write of the table.
func ParseWork(text string) []Work {
	var list []Work
	if text == "" || json.Unmarshal([]byte(text), &list) != nil {
		return nil
	}
	return slices.DeleteFunc(list[:min(len(list), MaxWork)], func(w Work) bool {
		return w.Kind == "" || w.Name == "" || w.Partition < -1 || w.Partition >= v1alpha1.MaxPartitions ||
			max(len(w.Kind), len(w.Namespace)) > validation.DNS1123LabelMaxLength ||
			max(len(w.Group), len(w.Name)) > validation.DNS1123SubdomainMaxLength
	})
}

// Names returns the objects' names, for a message.
func Names(list []Work) []string {
	names := make([]string, len(list))
	for i, w := range list {
		names[i] = w.String()
	}
	return names
}

// Crash is a launcher's report of the latest crash of its child.
type Crash struct {
	// Count rises with each crash.
	Count int `json:"count"`
	// Partitions are those that the child had.
	Partitions string `json:"partitions"`
	// Killed is whether a SIGKILL ended it, as one does when memory runs out.
	Killed bool `json:"killed,omitempty"`
	// Worked is whether it got as far as the API server, or an earlier child has run for long.
	Worked bool `json:"worked,omitempty"`
}

// Encode returns the text that ParseCrash reads.
func (c Crash) Encode() string {
	text, _ := json.Marshal(c) // It has only numbers and a string.
	return string(text)
}

// ParseCrash returns the zero Crash for text that is none.
func ParseCrash(text string) (c Crash) {
	if text == "" || json.Unmarshal([]byte(text), &c) != nil {
		return Crash{}
	}
	return c
}

// Ending is how a member's container ended.
type Ending int

// From the weakest sign that the member's own work was the cause, to the strongest.
const (
	Killed Ending = iota
	OutOfMemory
	Crashed
)

// Death is what the kubelet has reported of a member's end.
type Death struct {
	Ending   Ending
	ExitCode int32
	// At is in seconds since 1970, by the node's clock. It is 0 if it is not known.
	At int64
	// NamesWork is whether the member keeps its reconciles in its termination log. Work has the last of them.
	NamesWork bool
	Work      []Work
}
