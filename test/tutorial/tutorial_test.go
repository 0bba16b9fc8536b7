// Package tutorial types the commands of docs/tutorial.md into two shells, as a reader does, and compares what they
// print with what the page shows.
package tutorial

import (
	"context"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/signet-k8s/signet/test/testbed"
)

const page = "docs/tutorial.md"

func TestTutorial(t *testing.T) {
	steps, err := stepsIn(read(t, page))
	testbed.Must(t, err)
	if len(steps) < 2 || steps[0].Command != "make up" {
		t.Fatalf("%s must begin with make up, and go on in a second terminal", page)
	}
	ctx := untilStopped(t)

	exports := startControlPlane(t, openTerminal(ctx, t), steps[0])
	second := openTerminal(ctx, t)
	_, err = second.run(exports)
	testbed.Must(t, err)
	for _, s := range steps[1:] {
		if err := follow(ctx, second, s); err != nil {
			t.Fatalf("%s:%d: %s: %v\nThe replicas' logs are in bin/tutorial.", page, s.Line, s.Command, err)
		}
	}
}

func TestQuotedCodeIsTheExamples(t *testing.T) {
	source := read(t, "examples/mirror/main.go") + read(t, "examples/mirror/controller.go")
	for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(t, page), -1) {
		for line := range strings.Lines(block[1]) {
			if !strings.Contains(source, strings.TrimSpace(line)) {
				t.Errorf("%s quotes a line that examples/mirror lacks: %s", page, line)
			}
		}
	}
}

// untilStopped returns a context that ends on Ctrl-C, or shortly before the test would time out. Either would otherwise
// skip the clean-up, and leave the shells' process groups running.
func untilStopped(t *testing.T) context.Context {
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	t.Cleanup(stop)
	if deadline, ok := t.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-30*time.Second))
		t.Cleanup(cancel)
	}
	return ctx
}

// startControlPlane leaves `make up` running, and returns the lines that the reader is told to paste.
func startControlPlane(t *testing.T, first *terminal, makeUp step) string {
	t.Helper()
	testbed.Must(t, first.enter(makeUp.Command))
	output, err := first.readUntil(func(line string) bool { return strings.Contains(line, "Ctrl-C") })
	testbed.Must(t, err)
	testbed.Must(t, makeUp.check(output))
	exports := strings.Join(regexp.MustCompile(`(?m)^ *export .*$`).FindAllString(output, -1), "\n")
	// Without this line, the page's commands would go to the developer's own cluster.
	testbed.Must(t, testbed.Contains(exports, "export KUBECONFIG=/"))
	return exports
}

// follow runs a step. One that changes something has a single try.
func follow(ctx context.Context, term *terminal, s step) error {
	try := func() error {
		output, err := term.run(s.Command)
		if err != nil {
			return err
		}
		return s.check(output)
	}
	if s.onlyReads() {
		return testbed.Wait(ctx, try)
	}
	return try()
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(testbed.Path(path))
	testbed.Must(t, err)
	return string(content)
}
