// Package callstack tells whether a call comes from within a reconcile. It goes by the goroutine's stack, because a
// lister takes no context, and many programs pass context.TODO().
package callstack

import (
	"reflect"
	"runtime"
)

// Mark calls f, within which IsMarked is true on the same goroutine.
//
//go:noinline
func Mark(f func()) { f() }

var markEntry = reflect.ValueOf(Mark).Pointer()

// IsMarked reports whether the calling goroutine is within a call of Mark.
func IsMarked() bool {
	var callers [64]uintptr
	for skip, n := 0, len(callers); n == len(callers); skip += n {
		n = runtime.Callers(skip, callers[:])
		for _, next := range callers[:n] {
			if f := runtime.FuncForPC(next - 1); f != nil && f.Entry() == markEntry {
				return true
			}
		}
	}
	return false
}
