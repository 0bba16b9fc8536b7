// Package process runs a program so that nothing of it outlives a deadline or this process. It works only on Linux.
//
// The program's parent is a watchdog process, which adopts its orphans, so all of it stays among the watchdog's
// descendants. The watchdog kills those at the deadline, even if this process is frozen, and when this process dies. If
// the watchdog dies, this process kills them. If both die at once, the kernel kills the program itself.
package process

import "fmt"

// Command is a program with its arguments, and its whole environment.
type Command struct{ Args, Env []string }

// Exit says how a program ended.
type Exit struct {
	// Code is the exit code, or 128 plus the number of the signal that ended it, as in a shell.
	Code int
	// Signal names that signal, if there was one.
	Signal string
	// StartError is set if the program never ran.
	StartError string
}

func (e Exit) String() string {
	switch {
	case e.StartError != "":
		return "it cannot be started: " + e.StartError
	case e.Signal != "":
		return "it was ended by " + e.Signal
	default:
		return fmt.Sprint("it exited with code ", e.Code)
	}
}
