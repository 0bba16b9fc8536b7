package childmetrics

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
)

func TestParse(t *testing.T) {
	sample, err := parse(strings.NewReader(`# TYPE controller_runtime_active_workers gauge
controller_runtime_active_workers{controller="a"} 0
controller_runtime_active_workers{controller="b"} 2
controller_runtime_max_concurrent_reconciles{controller="b"} 4
# TYPE controller_runtime_reconcile_time_seconds histogram
controller_runtime_reconcile_time_seconds_bucket{controller="b",le="+Inf"} 30
controller_runtime_reconcile_time_seconds_sum{controller="b"} 1.5e+01
controller_runtime_reconcile_time_seconds_count{controller="b"} 30
workqueue_depth{name="a"} 1
workqueue_longest_running_processor_seconds{name="c"} 7
workqueue_depth{controller="b",name="queue",priority="0"} 3
workqueue_depth{controller="b",name="queue",priority="-100"} 4
workqueue_depth_of_another{name="a"} 9
`))
	want := Sample{
		"a": {Queued: 1}, "b": {Active: 2, Workers: 4, Queued: 7, Seconds: 15, Reconciles: 30},
		"c": {Longest: 7, OnlyQueue: true},
	}
	if diff := cmp.Diff(want, sample); err != nil || diff != "" || sample.Idle() {
		t.Errorf("error %v, idle %t, difference: %s", err, sample.Idle(), diff)
	}
}

func TestAPageThatShowsNoWorkersIsNotIdle(t *testing.T) {
	for name, page := range map[string]string{
		"empty":         "",
		"other metrics": "workqueue_depth 0\n",
		"malformed":     activeWorkers + "{ 0\n",
		"too large":     strings.Repeat(activeWorkers+" 0\n", 10_000),
	} {
		if sample, err := parse(strings.NewReader(page)); err == nil || sample.Idle() {
			t.Errorf("%s: error %v, idle %t", name, err, sample.Idle())
		}
	}
}

func TestWhenEarlierReconcilesHaveEnded(t *testing.T) {
	running := func(seconds float64) Controller { return Controller{Active: 1, Longest: seconds} }
	// There is a Sample each second. want is the first that ends the wait, or 0.
	for name, c := range map[string]struct {
		samples []Sample
		want    int
	}{
		"idle":             {[]Sample{{"a": {}}}, 1},
		"idle in turn":     {[]Sample{{"a": {}, "b": running(9)}, {"a": running(0), "b": {}}}, 2},
		"only later ones":  {[]Sample{{"a": running(0.3)}, {"a": running(0.9)}}, 2},
		"maybe an earlier": {[]Sample{{"a": running(0.5)}, {"a": running(1.5)}, {"a": running(2.5)}}, 0},
		"a stale age":      {[]Sample{{"a": running(0.1)}, {"a": running(9)}, {"a": running(0.1)}}, 3},
		"a frozen age":     {[]Sample{{"a": running(0.1)}, {"a": running(0.1)}, {"a": running(0.1)}}, 0},
		"a plain queue":    {[]Sample{{"a": {OnlyQueue: true, Longest: 9}}, {"a": {OnlyQueue: true}}}, 2},
	} {
		e := earlier{moment: time.Unix(1000, 0), ended: map[string]bool{}}
		got := 0
		for i := 1; i <= len(c.samples) && got == 0; i++ {
			if e.haveEnded(time.Unix(1000+int64(i), 0), c.samples[i-1]) {
				got = i
			}
		}
		if got != c.want {
			t.Errorf("%s: the wait ends with sample %d, want %d", name, got, c.want)
		}
	}
}

func TestMeter(t *testing.T) {
	m := Meter{Started: time.Unix(1000, 0)}
	add := func(second int64, c Controller, measure v1alpha1.BalanceMeasure) *load.Report {
		return m.Add(time.Unix(1000+second, 0), Sample{"c": c}, 6, measure, 30*time.Second)
	}
	for i, c := range []Controller{
		{}, {Queued: 50, Seconds: 40}, {Active: 1, Seconds: 80}, {Seconds: 100, Reconciles: 100},
	} {
		if report := add(int64(i*10), c, v1alpha1.BalanceByWork); report != nil {
			t.Fatalf("sample %d of the warm-up gave %+v", i, report)
		}
	}
	// One worker is busy, and the queue is a minute's work for another.
	report, err := load.Parse(add(40, Controller{Workers: 4, Queued: 60, Seconds: 110, Reconciles: 110},
		v1alpha1.BalanceByWork).Encode(v1alpha1.BalanceByWork))
	if err != nil || report.Demand != 0.5 {
		t.Fatalf("error %v, report %+v, want a demand of 0.5", err, report)
	}
	if loads := report.Over(v1alpha1.FirstPartitions(6), v1alpha1.BalanceByWork); len(loads) != 6 ||
		math.Round(loads[5]*6) != load.Worker {
		t.Errorf("the loads are %v, want a sixth of a worker each", loads)
	}
	if report := add(50, Controller{Workers: 4, Seconds: 120, Reconciles: 120},
		v1alpha1.BalanceByObjects); report.RestCount != 0 || report.Demand == 0 {
		t.Errorf("by objects the report is %+v, want only a demand", report)
	}
	// No pass ends any more. One that has just begun says nothing of the queue; one that lasts holds it up.
	for i, want := range []float64{0, 2} {
		if report := add(int64(90+30*i), Controller{Workers: 1, Active: 1, Queued: 2, Seconds: 120, Reconciles: 120},
			v1alpha1.BalanceByWork); report.Demand != want {
			t.Errorf("%d s into a pass the demand is %g, want %g", 30*i, report.Demand, want)
		}
	}

	m = Meter{Started: m.Started}
	add(60, Controller{Queued: 9}, v1alpha1.BalanceByWork)
	if add(70, Controller{Queued: 9}, v1alpha1.BalanceByWork) == nil {
		t.Error("a child that never catches up is never reported")
	}
}
