package backfill

import (
	"context"
	"io"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
)

// writesIn returns the writes a second that a pace allows in some time.
func writesIn(t *testing.T, p *pace, period time.Duration, isUrgent bool) float64 {
	writes := 0
	for end := time.Now().Add(period); time.Now().Before(end); writes++ {
		if err := p.wait(t.Context(), isUrgent); err != nil {
			t.Fatal(err)
		}
	}
	return float64(writes) / period.Seconds()
}

func TestThePaceFollowsTheAPIServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		probes := 0
		var took time.Duration
		var err error
		p := adaptivePace(func(context.Context) error {
			probes++
			time.Sleep(took)
			return err
		})
		for _, step := range []struct {
			name        string
			took        time.Duration
			err         error
			isUrgent    bool
			least, most float64
		}{
			{"slow from the start", 20 * time.Millisecond, nil, false, slowestRate, UsualRate},
			{"idle", time.Millisecond, nil, false, 10 * UsualRate, fastestRate},
			{"busy", 5 * time.Millisecond, nil, false, slowestRate - 1, slowestRate + 1},
			{"busy, with urgent writes", 5 * time.Millisecond, nil, true, UsualRate * 0.9, UsualRate * 1.1},
			{"refusing at once", time.Microsecond, io.EOF, false, slowestRate - 1, slowestRate + 1},
			{"idle again", time.Millisecond, nil, false, 10 * UsualRate, fastestRate},
		} {
			took, err = step.took, step.err
			writesIn(t, p, 2*time.Minute, step.isUrgent)
			if got := writesIn(t, p, 5*time.Second, step.isUrgent); got < step.least || got > step.most {
				t.Errorf("%s: %.0f writes a second, want %.0f to %.0f", step.name, got, step.least, step.most)
			}
		}

		time.Sleep(2 * longestWritePause)
		probes = 0
		if got := writesIn(t, p, time.Second/5, false); probes > 0 || got > 1.2*UsualRate {
			t.Errorf("after a pause: %d probes and %.0f writes a second", probes, got)
		}
	})
}

func TestHowFarSlowRoundsLowerTheRate(t *testing.T) {
	const fast = 5 * UsualRate
	for name, c := range map[string]struct {
		from, want rate.Limit
		took       time.Duration
		rounds     int
	}{
		"one, as in a garbage collection": {fast, fast, 2 * slowProbe, 1},
		"two":                             {fast, fast * slower, 2 * slowProbe, 2},
		"two at the usual rate":           {UsualRate, UsualRate * givingWay, 2 * slowProbe, 2},
		"one of an overloaded API server": {fast, UsualRate, 2 * overloaded, 1},
	} {
		g := gauge{rate: c.from, quickest: time.Millisecond}
		for range c.rounds * probesInRound {
			g.add(c.took, true)
		}
		if math.Abs(float64(g.rate-c.want)) > 1 {
			t.Errorf("%s: the rate is %.0f, want %.0f", name, g.rate, c.want)
		}
	}
}

func TestWhichWritesAreUrgent(t *testing.T) {
	s := newDrainFixture(t)
	placed := map[string]string{s.rules.PartitionLabel: "0"}
	draining := map[string]string{s.rules.PartitionLabel: "0", s.rules.DrainLabel: v1alpha1.DrainReleased}
	follows, later := stamp.Goal{Owner: &stamp.Owner{Moving: true}}, metav1.NewTime(time.Now().Add(time.Second))
	for name, c := range map[string]struct {
		meta metav1.ObjectMeta
		goal stamp.Goal
		want bool
	}{
		"an old object's first stamp":      {want: false},
		"the same, along with its owner's": {goal: follows, want: false},
		"the start of a move":              {meta: metav1.ObjectMeta{Labels: placed}, want: false},
		"the end of a move":                {meta: metav1.ObjectMeta{Labels: draining}, want: true},
		"a move that its owner waits for":  {meta: metav1.ObjectMeta{Labels: placed}, goal: follows, want: true},
		"a new object":                     {meta: metav1.ObjectMeta{CreationTimestamp: later}, want: true},
		"a deleted object":                 {meta: metav1.ObjectMeta{DeletionTimestamp: &later}, want: true},
	} {
		if got := s.worker.writer.isUrgent(&stamp.Object{ObjectMeta: c.meta}, c.goal); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
