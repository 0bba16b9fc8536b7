package isolate

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/signet-k8s/signet/internal/lease/activity"
)

// seeds is 3 times SIGNET_SIMULATION_SCALE.
func seeds() uint64 {
	scale, _ := strconv.ParseUint(os.Getenv("SIGNET_SIMULATION_SCALE"), 10, 64)
	return 3 * max(scale, 1)
}

func (w *world) want(t *testing.T, seed uint64, alarms ...string) {
	t.Helper()
	slices.Sort(alarms)
	slices.Sort(w.alarms)
	if !slices.Equal(w.alarms, alarms) {
		t.Errorf("seed %d: the server acted on %q, want %q", seed, w.alarms, alarms)
	}
}

func TestAnObjectIsNamedAmongOthersInHand(t *testing.T) {
	for name, c := range map[string]struct {
		ending activity.Ending
		after  time.Duration
		deaths int
	}{
		"a crash": {activity.Crashed, 0, 2}, "a slow crash": {activity.Crashed, 20 * time.Second, 2},
		"memory": {activity.OutOfMemory, 3 * time.Second, 3}, "a kill at once": {activity.Killed, 0, 3},
		"memory elsewhere": {activity.OutOfMemory, 3 * time.Second, 4},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range seeds() {
				w := newWorld(seed, 1+int(seed%4), 36)
				w.reported, w.memoryIsElsewhere = true, name == "memory elsewhere"
				w.addBystanders(7)
				w.objects = slices.Insert(w.objects, w.dice.IntN(12), object{"poison", 7, c.after, &c.ending})
				w.run(5*time.Minute, nil)
				w.want(t, seed, "Task poison")
				if w.deaths != c.deaths {
					t.Errorf("seed %d: %d deaths, want %d", seed, w.deaths, c.deaths)
				}
			}
		})
	}
}

func TestAPartitionIsFoundWithoutReports(t *testing.T) {
	most := 0
	for seed := range seeds() {
		w := newWorld(seed, 1+int(seed%5), []int{12, 360, 1024}[seed%3])
		poison := object{"poison", w.dice.IntN(w.partitions), time.Second, new(activity.Crashed)}
		w.objects = append(w.objects, poison)
		w.run(12*time.Minute, nil)
		w.want(t, seed, fmt.Sprint("partition ", poison.partition))
		if unserved := w.partitions - w.table.Granted().Len(); unserved != 1 || w.deaths > 10 {
			t.Errorf("seed %d: %d partitions have no holder, after %d deaths", seed, unserved, w.deaths)
		}
		most = max(most, w.deaths)
	}
	t.Logf("at most %d deaths", most)
}

func TestAQuarantineIsTriedAgainEverMoreRarely(t *testing.T) {
	for _, reported := range []bool{true, false} {
		w := newWorld(1, 3, 12)
		w.reported, w.objects = reported, []object{{"poison", 7, 0, new(activity.Crashed)}}
		w.run(10*time.Minute, nil)
		first := w.deaths
		w.run(2*time.Hour, nil) // After 15, 45 and 105 minutes.
		if w.deaths != first+3 {
			t.Errorf("reported=%t: %d deaths after the first %d, want 3", reported, w.deaths-first, first)
		}
	}
}

func TestAControllerThatCrashesOnEverythingFillsOnlyTheCap(t *testing.T) {
	w := newWorld(1, 3, 36)
	w.reported = true
	for i := range 30 {
		w.objects = append(w.objects, object{fmt.Sprint("any-", i), i, 0, new(activity.Crashed)})
	}
	w.run(10*time.Minute, nil)
	if len(w.alarms) != maxQuarantinedObjects {
		t.Errorf("in quarantine: %q", w.alarms)
	}
}

// Each story lasts an hour, with reconciles of a second and of 20 minutes always in hand.
func TestNoFalseAlarms(t *testing.T) {
	killer := func(ending activity.Ending, every time.Duration) func(*world) {
		return func(w *world) {
			if alive := w.alive(); len(alive) > 0 && w.onceIn(every) {
				w.end(alive[w.dice.IntN(len(alive))], ending)
			}
		}
	}
	for name, c := range map[string]struct {
		reported bool
		each     func(*world)
	}{
		"kills":            {true, killer(activity.Killed, 30*time.Second)},
		"unreported kills": {false, killer(activity.Killed, 30*time.Second)},
		"OOM kills":        {true, killer(activity.OutOfMemory, time.Minute)},
		"rollouts": {true, func(w *world) {
			if w.onceIn(20 * time.Second) {
				w.revision = fmt.Sprint(w.now.Minute() / 5)
				w.start()
				oldest := w.alive()[0]
				oldest.dead, oldest.lease.Ended = true, true
			}
		}},
		"outages of a backend": {true, func(w *world) {
			isOut := w.fails != nil
			if w.onceIn(2 * time.Minute) {
				w.fails = nil
				if !isOut {
					w.fails = func(*process) bool { return w.dice.IntN(30) > 0 }
				}
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			doubts := 0
			for seed := range seeds() {
				w := newWorld(seed, 3+int(seed%3), 36)
				w.reported = c.reported
				w.addBystanders(-1)
				epoch := w.table.Epoch
				w.run(time.Hour, func() {
					c.each(w)
					doubts += len(w.verdict.Suspects) + len(w.verdict.Memory.search.strikes) + len(w.verdict.Failing)
				})
				w.want(t, seed)
				doubts += int(w.table.Epoch - epoch)
			}
			if doubts == 0 {
				t.Error("nothing happened")
			}
		})
	}
}

// The backend's client exits, as one does that cannot log in.
func TestAnOutageThatEndsEveryHolderQuarantinesNoPartition(t *testing.T) {
	for seed := range seeds() {
		w := newWorld(seed, 1+int(seed%3), 360)
		searched := false
		w.run(time.Duration(5+5*(seed%4))*time.Minute, func() {
			searched = searched || !w.verdict.Withheld.IsEmpty()
			for _, p := range w.alive() {
				if !p.share.IsEmpty() {
					w.end(p, activity.Crashed)
				}
			}
		})
		w.run(5*time.Minute, nil)
		w.want(t, seed)
		if !searched || w.table.Granted().Len() != w.partitions {
			t.Errorf("seed %d: searched: %t; %s are granted", seed, searched, w.table.Granted())
		}
	}
}

func TestThePartitionThatIsAlwaysTriedFirstIsFoundToo(t *testing.T) {
	w := newWorld(1, 1, 360)
	w.objects = []object{{"poison", 0, 0, new(activity.Crashed)}}
	w.run(12*time.Minute, nil)
	w.want(t, 1, "partition 0")
	if w.deaths > 10 {
		t.Errorf("%d deaths", w.deaths)
	}
}

func TestAFailingMemberLosesItsShareAndIsTriedAgain(t *testing.T) {
	for seed := range seeds() {
		w := newWorld(seed, 2+int(seed%3), 36)
		broken := w.processes[0]
		w.fails = func(p *process) bool { return p == broken && w.dice.IntN(100) > 0 }
		w.run(90*time.Second, nil)
		if !broken.share.IsEmpty() || w.table.Granted().Len() != w.partitions {
			t.Errorf("seed %d: it has %s, and %s are granted", seed, broken.share, w.table.Granted())
		}
		w.fails = nil
		w.run(2*time.Minute, nil)
		if broken.share.IsEmpty() {
			t.Errorf("seed %d: it has had no other try", seed)
		}
		w.want(t, seed, "member 0")
	}
}
