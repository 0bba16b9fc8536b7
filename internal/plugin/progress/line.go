// Package progress shows what a slow command is doing, on one line of a terminal.
package progress

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/signet-k8s/signet/internal/plugin/display"
)

const (
	// delay keeps the line from flashing up in a quick command.
	delay          = 500 * time.Millisecond
	redrawInterval = 100 * time.Millisecond
)

const (
	erase = "\r\x1b[K"
	// A line that had wrapped could not be erased, so wrapping is off while it is drawn.
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"
)

// Line redraws itself on a timer, so that it moves even while a request stalls. It is safe for concurrent use.
type Line struct {
	out io.Writer

	mu      sync.Mutex
	enabled bool
	step    string
	// began is the time of the first step since the last Clear. redraw is nil if there has been none.
	began  time.Time
	redraw *time.Timer
	drawn  string
}

// New returns a Line that shows steps only if out is a terminal.
func New(out io.Writer, isTerminal bool) *Line { return &Line{out: out, enabled: isTerminal} }

// Working replaces the step that is under way.
func (l *Line) Working(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.enabled {
		return
	}
	l.step = fmt.Sprintf(format, args...)
	if l.redraw == nil {
		l.began = time.Now()
		l.redraw = time.AfterFunc(delay, l.draw)
	}
}

// Done prints a line that stays, on a terminal or not.
func (l *Line) Done(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.erase()
	fmt.Fprintln(l.out, display.Escape(fmt.Sprintf(format, args...)))
}

// Clear makes way for other output. Nothing is drawn until a later step has lasted for a moment.
func (l *Line) Clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.erase()
	if l.redraw != nil {
		l.redraw.Stop()
		l.redraw = nil
	}
}

// Stop is Clear for good.
func (l *Line) Stop() {
	l.mu.Lock()
	l.enabled = false
	l.mu.Unlock()
	l.Clear()
}

func (l *Line) draw() {
	l.mu.Lock()
	defer l.mu.Unlock()
	lasted := time.Since(l.began)
	if l.redraw == nil || lasted < delay {
		return // The timer fired just as Clear stopped it.
	}
	l.redraw.Reset(redrawInterval)
	text := fmt.Sprintf("%s (%s)", display.Escape(l.step), lasted.Round(time.Second))
	if text != l.drawn {
		fmt.Fprint(l.out, erase+wrapOff+text+wrapOn)
		l.drawn = text
	}
}

func (l *Line) erase() {
	if l.drawn != "" {
		fmt.Fprint(l.out, erase)
		l.drawn = ""
	}
}
