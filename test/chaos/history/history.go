// Package history is the record of a chaos run: files of JSON lines, one file for each process. All
// of them run on one machine, so their times can be compared.
package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// The labels and annotations by which the load, the members and the checker talk about an object.
const (
	// LabelOwner holds the name of a dependent's owner.
	LabelOwner = "owner"
	// AnnotationEdit counts the load's edits. A member copies it to AnnotationReconciled.
	AnnotationEdit       = "test.example/edit"
	AnnotationReconciled = "test.example/reconciled"
	// LabelBusy asks members to work on an object again and again, and not only when it changes.
	LabelBusy = "busy"
	// LabelLong asks the library's members to take 20 minutes over each reconcile of an object.
	LabelLong = "long"
	// BackendDown names a file in the history's folder. Every reconcile of those members fails while it exists.
	BackendDown = "backend-down"
	// Finalizer is the members' own.
	Finalizer = "test.example/cleanup"
)

// Type says what a Record is about.
type Type string

// What members record. Each has Process, Work and Object.
const (
	Began     Type = "began"
	Wrote     Type = "wrote" // sent at Since; accepted unless there is an Error
	Finalized Type = "finalized"
	Ended     Type = "ended"
)

// What a launcher's child records besides. Each has Process.
const (
	Launched Type = "launched" // by the launcher Name, with the selector in Detail
	Alive    Type = "alive"
)

// What the harness records.
const (
	Injected Type = "injected" // a fault, named by Detail
	Started  Type = "started"  // Process runs in the Pod Name
	Granted  Type = "granted"  // a table gave partitions to the processes in Holders
	Paused   Type = "paused"   // Process stood still from Since, and so did all that it had started
	Exited   Type = "exited"   // Process is gone; Error is set if it crashed
	Outage   Type = "outage"   // the API server or etcd was down from Since
	Silenced Type = "silenced" // Process had a connection that was dead from Since, and has now closed it
	Lagged   Type = "lagged"   // a member of Ring Name began to miss events of one kind
	Replaced Type = "replaced" // Ring Name has taken its stamps off, and has been created again
	Isolated Type = "isolated" // Ring Name had the quarantine, or the benched member, that Detail gives
	Request  Type = "request"  // the load sent the verb in Detail at Since; Error is set if it failed
	Intended Type = "intended" // what the load now expects of Object
	Observed Type = "observed" // Ring Name was Green or not, and had those objects Unserved
)

// Fate is what should become of an object.
type Fate string

// The fates.
const (
	Stays Fate = "stays"
	Goes  Fate = "goes"
	// Follows is for a dependent that goes because its owner does.
	Follows Fate = "follows"
	// Either is for a dependent whose owner was deleted while its ownerReference was yet to follow its label.
	Either Fate = "either"
)

// Record is one line of a history.
type Record struct {
	At      time.Time `json:"at"`
	Since   time.Time `json:"since,omitzero"`
	Type    Type      `json:"type"`
	Process string    `json:"process,omitempty"`
	// Work tells the calls of one process's actuator apart.
	Work   int64     `json:"work,omitempty"`
	Object types.UID `json:"object,omitempty"`
	Name   string    `json:"name,omitempty"`
	Detail string    `json:"detail,omitempty"`
	Error  string    `json:"error,omitempty"`

	Fate Fate   `json:"fate,omitempty"`
	Edit string `json:"edit,omitempty"`
	// Held is whether the object has been seen with the members' finalizer.
	Held bool `json:"held,omitempty"`

	// Green is whether the Ring had conditions, and all were true.
	Green    bool     `json:"green,omitempty"`
	Unserved []string `json:"unserved,omitempty"`
	Holders  []string `json:"holders,omitempty"`
}

// Writer appends to one process's file. It is safe for concurrent use.
type Writer struct{ file *os.File }

// NewWriter creates a process's file in dir.
func NewWriter(dir, process string) (*Writer, error) {
	file, err := os.OpenFile(filepath.Join(dir, process+".jsonl"), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	return &Writer{file}, err
}

// Add writes a record, unbuffered so that it survives kill -9. At defaults to now. It panics on an
// error, because a history with a hole proves nothing.
func (w *Writer) Add(r Record) {
	if r.At.IsZero() {
		r.At = time.Now()
	}
	if err := json.NewEncoder(w.file).Encode(r); err != nil {
		panic(err)
	}
}

// Read returns the records of every file in dir, in order of time.
func Read(dir string) ([]Record, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	if err != nil {
		return nil, err
	}
	var records []Record
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(content) {
			if !bytes.HasSuffix(line, []byte("\n")) {
				break // It is still being written.
			}
			var r Record
			if err := json.Unmarshal(line, &r); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			records = append(records, r)
		}
	}
	slices.SortStableFunc(records, func(a, b Record) int { return a.At.Compare(b.At) })
	return records, nil
}

// VerbNameOwner is the Detail of a Request that names another owner, which the guard refuses while no server answers.
const VerbNameOwner = "name another owner"
