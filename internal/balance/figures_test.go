package balance_test

import (
	"flag"
	"testing"
)

var printFigures = flag.Bool("figures", false, "measure how well load is balanced under each kind of noise")

// noises each set up a cluster of four members.
var noises = []struct {
	name string
	set  func(*cluster)
}{
	{"steady", func(*cluster) {}},
	{"timers", func(c *cluster) { c.period, c.swing = interval/3+interval/1000, 0.5 }},
	{"Poisson", func(c *cluster) { c.pass = 0.05 }},
	{"swings of 30%", func(c *cluster) { c.swing = 0.3 }},
	{"swings of 80%", func(c *cluster) { c.swing, c.pass = 0.8, 0.05 }},
}

// figures are sums over runs. In each run the load shifts once, and then stays as it is for 30 rounds.
type figures struct {
	runs int
	// missed counts the runs that are out of balance ten rounds after the shift.
	missed int
	// rounds is the time until balance is first reached, and 30 for a run that never reaches it.
	rounds int
	// needless counts the partitions that move in the last 20 rounds while no member needs relief.
	needless int
}

func (f *figures) add(c *cluster) {
	c.zipf().run(8)
	c.zipf()
	f.runs++
	reached := false
	for round := range 30 {
		reached = reached || c.ratio() <= c.goal()
		if !reached {
			f.rounds++
		}
		if round == 11 && c.ratio() > c.goal() { // The tenth round's handover is over by now.
			f.missed++
		}
		before, needed := c.moves, c.couldBeRelieved()
		c.run(1)
		if round >= 10 && !needed {
			f.needless += c.moves - before
		}
	}
}

// TestFigures asserts nothing. It is for judging a change to the estimates, which trades these figures against each
// other.
func TestFigures(t *testing.T) {
	if !*printFigures {
		t.Skip("needs -figures")
	}
	for _, noise := range noises {
		t.Run(noise.name, func(t *testing.T) {
			t.Parallel()
			var f figures
			for seed := range seeds(10) {
				c := newCluster(seed, equal(4)...)
				noise.set(c)
				f.add(c)
			}
			t.Logf("%s: %d of %d shifts missed, %.1f rounds to balance, %d needless moves",
				noise.name, f.missed, f.runs, float64(f.rounds)/float64(f.runs), f.needless)
		})
	}
}
