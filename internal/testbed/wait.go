package testbed

import (
	"context"
	"fmt"
	"testing"
	"time"
)

// patience is generous because it is only ever used up by a failure.
const patience = time.Minute

// Wait calls check until it returns nil. If that takes a minute, it returns check's last error.
func Wait(ctx context.Context, check func() error) error {
	deadline := time.After(patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-deadline:
			return fmt.Errorf("still after %s: %w", patience, err)
		case <-time.After(pause):
		}
	}
}

// Eventually fails the test unless check comes to return nil.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	// Not t.Context, which has ended by the time clean-ups run.
	Must(t, Wait(context.Background(), check))
}
