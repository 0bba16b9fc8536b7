package balance_test

import (
	"cmp"
	"flag"
	"iter"
	"os"
	"runtime/debug"
	"strconv"
	"testing"
)

var firstSeed = flag.Uint64("seed", 0, "the first seed of each simulation")

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // The simulations keep so little that collecting would take much of their time.
	m.Run()
}

// seeds yields n seeds, times $SIGNET_SIMULATION_SCALE if that is set.
func seeds(n uint64) iter.Seq[uint64] {
	scale, err := strconv.ParseUint(cmp.Or(os.Getenv("SIGNET_SIMULATION_SCALE"), "1"), 10, 32)
	if err != nil || scale == 0 {
		panic("SIGNET_SIMULATION_SCALE must be a whole number above 0")
	}
	return func(yield func(uint64) bool) {
		for i := range n * scale {
			if !yield(*firstSeed + i) {
				return
			}
		}
	}
}
