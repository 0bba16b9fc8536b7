package testbed

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"
)

// Must fails the test at once on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal marks the test as failed if got differs from want, and lets it continue.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// Contains returns an error, for Must or Eventually, unless text has every part.
func Contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q does not contain %q", text, part)
		}
	}
	return nil
}

// Wait calls check until it returns nil. If that takes a minute, it returns check's last error.
func Wait(ctx context.Context, check func() error) error { return WaitFor(ctx, time.Minute, check) }

// WaitFor is Wait for something that takes most of a minute by design.
func WaitFor(ctx context.Context, patience time.Duration, check func() error) error {
	for start := time.Now(); ; {
		err := check()
		if err == nil {
			return nil
		} else if time.Since(start) > patience {
			return fmt.Errorf("still after %s: %w", patience, err)
		}
		// Polling slows down as the wait goes on, so that it leaves the CPU to the processes under test.
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(min(5*time.Millisecond+time.Since(start)/4, 250*time.Millisecond)):
		}
	}
}

// Eventually calls check until it returns nil, and fails the test if that takes a minute.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	// t.Context is cancelled before clean-ups run, and they call this too.
	Must(t, Wait(context.Background(), check))
}
