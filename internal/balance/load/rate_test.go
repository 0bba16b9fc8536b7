package load_test

import (
	"math"
	"testing"
	"time"

	"github.com/signet-k8s/signet/internal/balance/load"
)

func TestWorkOnATimerCountsTheSameWhereverItFallsInTheWindow(t *testing.T) {
	for _, reads := range []int{1, 2, 8, 16} {
		for phase := range reads {
			var r load.Rate
			now := time.Unix(0, 0)
			r.Read(now, window)
			for i := range 5 * reads {
				now = now.Add(window / time.Duration(reads))
				if i%reads == phase {
					r.Add(window.Seconds())
				}
				if got := r.Read(now, window); i >= reads && math.Abs(got-1) > 1e-9 {
					t.Fatalf("%d reads a window, work before read %d: read %d gives %g, want 1", reads, phase, i, got)
				}
			}
		}
	}
}

func TestWorkOnATimerCountsTheSameHoweverSeldomItIsRead(t *testing.T) {
	const step, window, pass, renewal = 50 * time.Millisecond, 5 * time.Second, time.Second, 3750 * time.Millisecond
	var r load.Rate
	for at := time.Duration(0); at < 20*window; at += step {
		now := time.Unix(0, 0).Add(at)
		if change, ok := map[time.Duration]int{step: 1, step + pass: -1}[at%window]; ok {
			r.Run(change, now)
		}
		if at%renewal != 0 {
			continue
		}
		if got := r.Read(now, window); at > window && math.Abs(got-0.2) > 0.01 {
			t.Errorf("after %s the rate is %g, want 0.2", at, got)
		}
	}
}

func TestARateFollowsItsWindow(t *testing.T) {
	var r load.Rate
	now := time.Unix(0, 0)
	r.Read(now, time.Hour)
	for _, step := range []struct {
		name         string
		each         float64
		lasts        time.Duration
		window       time.Duration
		want, within float64
	}{
		{"a window that is not full yet", 2, time.Minute, time.Hour, 2, 1e-9},
		{"many reads in a window", 4, 2 * time.Hour, time.Hour, 4, 1e-9},
		{"half a window of no work", 0, 30 * time.Minute, time.Hour, 2, 0.01},
		{"a shorter window", 1, 2 * time.Minute, time.Minute, 1, 1e-9},
		{"a longer window again", 3, 2 * time.Hour, time.Hour, 3, 1e-9},
	} {
		var got float64
		for range step.lasts / time.Second {
			r.Add(step.each)
			now = now.Add(time.Second)
			got = r.Read(now, step.window)
		}
		if math.Abs(got-step.want) > step.within {
			t.Errorf("%s: got %g, want %g", step.name, got, step.want)
		}
	}
}
