//go:build !linux

package process

import (
	"context"
	"errors"
	"os"
	"time"
)

var errNotLinux = errors.New(
	"the launcher runs only on Linux: elsewhere it cannot make sure that its child dies with it",
)

// Forwarded are the signals that mean nothing to the launcher and are passed on.
var Forwarded []os.Signal

// Runner cannot be made on this system.
type Runner struct{}

// NewRunner fails on this system.
func NewRunner(context.Context) (*Runner, error) { return nil, errNotLinux }

// Start fails on this system.
func (*Runner) Start(Command, time.Time) (*Process, error) { return nil, errNotLinux }

// Process cannot be started on this system.
type Process struct{ Exited <-chan Exit }

// Signal does nothing on this system.
func (*Process) Signal(os.Signal) {}

// SetDeadline does nothing on this system.
func (*Process) SetDeadline(time.Time) {}

// Stop does nothing on this system.
func (*Process) Stop(os.Signal) {}

// Kill does nothing on this system.
func (*Process) Kill() {}

// MemoryFile fails on this system.
func MemoryFile([]byte) (path string, release func(), _ error) { return "", nil, errNotLinux }

// OutputIsFull is false on this system.
func OutputIsFull() bool { return false }
