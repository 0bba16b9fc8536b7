package activity

import (
	"testing"
	"time"
)

func TestWhenARunOfFailuresIsReported(t *testing.T) {
	began := time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		partitions int
		canary     func(*Recorder)
		after      time.Duration
		want       bool
	}{
		"wide, and tested":       {3, func(r *Recorder) { r.AddCanary(true) }, 10 * time.Second, true},
		"in too few partitions":  {2, func(r *Recorder) { r.AddCanary(true) }, 10 * time.Second, false},
		"not yet tested":         {3, func(*Recorder) {}, 10 * time.Second, false},
		"another object is fine": {3, func(r *Recorder) { r.AddCanary(false) }, 10 * time.Second, false},
		"long over":              {3, func(r *Recorder) { r.AddCanary(true) }, time.Hour, false},
	} {
		var r Recorder
		for i := range 100 {
			r.AddIn(began, i%c.partitions, true)
		}
		c.canary(&r)
		if got := Parse(r.Encode(began.Add(c.after), 0, Running{})).IsFailing(); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
