package streak

import (
	"testing"
	"time"
)

func TestAStreakLastsFromItsFirstFailureToItsLast(t *testing.T) {
	start := time.Unix(1000, 0)
	var s Streak
	if s.Length() != 0 {
		t.Errorf("with no failure: got %s", s.Length())
	}
	for _, elapsed := range []time.Duration{0, time.Second, time.Hour} {
		s = s.Extend(start.Add(elapsed))
		if s.Length() != elapsed {
			t.Errorf("got %s, want %s", s.Length(), elapsed)
		}
	}
}
