package main

import (
	"bytes"
	"io"
	"time"
)

// lossyWriter drops lines while its output is blocked. The launcher must go on stopping its child and answering tables
// when nobody reads the container's log.
type lossyWriter struct {
	lines   chan []byte
	flushes chan struct{}
}

func newLossyWriter(output io.Writer) lossyWriter {
	const backlog = 256
	w := lossyWriter{lines: make(chan []byte, backlog), flushes: make(chan struct{}, 1)}
	go func() {
		for line := range w.lines {
			if line == nil {
				w.flushes <- struct{}{}
				continue
			}
			_, _ = output.Write(line) // There is nowhere to report it.
		}
	}()
	return w
}

func (w lossyWriter) Write(line []byte) (int, error) {
	w.queue(bytes.Clone(line))
	return len(line), nil
}

func (w lossyWriter) queue(line []byte) {
	select {
	case w.lines <- line:
	default:
	}
}

// flush waits a moment for the lines that are queued.
func (w lossyWriter) flush() {
	w.queue(nil)
	select {
	case <-w.flushes:
	case <-time.After(time.Second):
	}
}
