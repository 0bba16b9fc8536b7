package load_test

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
)

const window = 30 * time.Second

var two = v1alpha1.FirstPartitions(2)

func work(m *load.Meter, partition int, name string, took time.Duration) {
	defer m.Begin(partition, func() string { return name })()
	time.Sleep(took)
}

func wantBusy(t *testing.T, report *load.Report, want map[int]int64) {
	t.Helper()
	if !maps.EqualFunc(report.Partitions, want, func(got load.Amount, want int64) bool {
		return max(got.Busy-want, want-got.Busy) <= 1
	}) {
		t.Fatalf("got %v, want the busy times %v", report.Partitions, want)
	}
}

func TestAPartitionIsReportedOnceItHasBeenMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m load.Meter
		work(&m, 0, "", time.Minute) // This is before the first Read, so it does not count.
		wantBusy(t, m.Read(two, window), nil)
		work(&m, 0, "", time.Second)
		wantBusy(t, m.Read(two, time.Hour*1000), nil)
		time.Sleep(4 * time.Second)
		wantBusy(t, m.Read(two, time.Hour*1000), map[int]int64{0: load.Worker / 5, 1: 0})

		m.Read(v1alpha1.PartitionSet{}, window)
		wantBusy(t, m.Read(two, window), nil)
		time.Sleep(5 * time.Second)
		wantBusy(t, m.Read(two, window), map[int]int64{0: 0, 1: 0})
	})
}

func TestWorkCountsWhileItRunsAndForOneWindowMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m load.Meter
		m.Read(two, window)
		for range 3 {
			go work(&m, 1, "", 10*window)
		}
		for range 10 {
			time.Sleep(window)
			wantBusy(t, m.Read(two, window), map[int]int64{0: 0, 1: 3 * load.Worker})
		}
		for _, left := range []int64{3 * load.Worker / 2, 0} {
			time.Sleep(window / 2)
			wantBusy(t, m.Read(two, window), map[int]int64{0: 0, 1: left})
		}
	})
}

func TestSamplesFollowTheWorkOfTheBusiestPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m load.Meter
		m.Read(two, window)
		for _, step := range []struct {
			partition int
			heavy     string
		}{{1, "a"}, {1, "b"}, {0, "c"}} {
			var report *load.Report
			for range 40 {
				work(&m, step.partition, step.heavy, window)
				work(&m, step.partition, "light", time.Nanosecond)
				work(&m, 1-step.partition, "elsewhere", time.Second)
				report = m.Read(two, window)
			}
			if want := slices.Repeat([]string{step.heavy}, load.Samples); len(report.Samples) != 1 ||
				!slices.Equal(report.Samples[step.partition], want) {
				t.Errorf("got %v, want %v in partition %d", report.Samples, want, step.partition)
			}
		}
	})
}
