//go:build bench

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// journalEntry is a line of a controller's output, which outlasts a kill. It has At and one other field. A line of the
// launcher's log has none.
type journalEntry struct {
	At        time.Time
	Holding   *leaseHolding  `json:",omitempty"`
	Reconcile *reconcileSeen `json:",omitempty"`
	// Finished is a reconcile that was not cut short.
	Finished *reconcileSpan `json:",omitempty"`
	// StartedBy is the id of the parent of a process that has just started.
	StartedBy int  `json:",omitempty"`
	Exiting   bool `json:",omitempty"`
}

type leaseHolding struct{ Lease, Partitions string }

// reconcileSeen is the start of a reconcile, and the last edits that it sees.
type reconcileSeen struct{ Root, RootEdit, DependentEdit int }

type reconcileSpan struct {
	Root       int
	Began, End time.Time
}

func writeJournal(entry journalEntry) {
	entry.At = time.Now()
	check(json.NewEncoder(os.Stdout).Encode(entry)) // One write, so lines do not mix.
}

// journalReconcile returns the root's number. It writes nothing if the root is not found.
func journalReconcile(ctx context.Context, cache client.Reader, key client.ObjectKey) (int, error) {
	number, err := strconv.Atoi(strings.TrimPrefix(key.Name, "object-"))
	if err != nil {
		return 0, err
	}
	root, dependent := &corev1.ConfigMap{}, &corev1.Secret{}
	if err := cache.Get(ctx, key, root); err != nil {
		return 0, err
	}
	if err := cache.Get(ctx, key, dependent); client.IgnoreNotFound(err) != nil {
		return 0, err
	}
	seen := reconcileSeen{Root: number}
	// An object that has never been edited has no number, and counts as zero.
	seen.RootEdit, _ = strconv.Atoi(root.Data[editKey])
	seen.DependentEdit, _ = strconv.Atoi(string(dependent.Data[editKey]))
	writeJournal(journalEntry{Reconcile: &seen})
	return number, nil
}

// journal follows a process's output.
type journal struct {
	file   *os.File
	unread []byte
}

func journalOf(p *testbed.Process) *journal { return &journal{file: must(os.Open(p.LogPath()))} }

// read returns the entries since the last call. Any other output fails the run.
func (j *journal) read() (entries []journalEntry) {
	j.unread = append(j.unread, must(io.ReadAll(j.file))...)
	whole := bytes.LastIndexByte(j.unread, '\n') + 1
	for line := range bytes.Lines(j.unread[:whole]) {
		var entry journalEntry
		if json.Unmarshal(line, &entry) != nil {
			check(fmt.Errorf("a controller failed: %s", line))
		}
		entries = append(entries, entry)
	}
	j.unread = j.unread[whole:]
	return entries
}
