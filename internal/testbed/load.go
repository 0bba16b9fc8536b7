package testbed

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

// Writers is how many calls InParallel makes at once. It is the backfill's own concurrency, so that
// a baseline for the backfill has no fewer.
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
