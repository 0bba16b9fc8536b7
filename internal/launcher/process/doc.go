// Package process runs a program so that nothing of it outlives a deadline or this process. It works only on Linux.
//
// Three things end the program. This process kills it and everything that descends from it. A watchdog process kills
// its process group if this process dies, or is frozen past the deadline. If both die at once, the kernel kills the
// program itself.
package process

import "fmt"

// Exit says how a program ended.
type Exit struct {
	// Code is the exit code, or 128 plus the number of the signal that ended it, as in a shell.
	Code int
	// Signal names that signal, if there was one.
	Signal string
}

func (e Exit) String() string {
	if e.Signal != "" {
		return "it was ended by " + e.Signal
	}
	return fmt.Sprint("it exited with code ", e.Code)
}
