package testbed

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

// Writers is how many calls InParallel makes at once. It equals the backfill's concurrency, so that
// a benchmark's baseline has as many writers as the backfill.
const Writers = 8

// InParallel calls do with each number below n. It starts no more calls after an error.
func InParallel(n int, do func(i int) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(Writers)
	for i := 0; i < n && failed.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// Timed returns how long do takes.
func Timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}
