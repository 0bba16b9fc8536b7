package testbed

import "testing"

// Long marks a test that takes too long for CI, which passes -short. `make test-long` runs it.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("a long test: run make test-long")
	}
}
