package status

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/plugin/balance"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/text"
)

// A report names this many partitions, and this many keys of one whose heaviest is not known.
const namedHottest, namedKeys = 5, 3

// HotPartition is one of the partitions with the most load.
type HotPartition struct {
	Partition int    `json:"partition"`
	Member    string `json:"member"`
	Load      int    `json:"load"`
	// Key is the one that weighs most in the partition, if that is known.
	Key string `json:"key,omitempty"`
	// KeyCount is how many keys were found in the partition.
	KeyCount int `json:"keyCount,omitempty"`
	// SomeKeys names a few of them, if Key is not known.
	SomeKeys []string `json:"someKeys,omitempty"`
}

// keyCounts finds out which key weighs most in each partition.
type keyCounts struct {
	// samples counts how often the members name each object as one that they spend their time on.
	samples map[string]int
	// objects and sampled count by partition and key.
	objects, sampled [v1alpha1.MaxPartitions]map[string]int
	// oneNamespace is whether a partition may have keys that were not seen.
	oneNamespace bool
}

func newKeyCounts(members []cluster.Member, oneNamespace bool) *keyCounts {
	k := &keyCounts{samples: map[string]int{}, oneNamespace: oneNamespace}
	for _, m := range members {
		if m.Load != nil {
			for _, sample := range slices.Concat(slices.Collect(maps.Values(m.Load.Samples))...) {
				k.samples[sample]++
			}
		}
	}
	return k
}

func (k *keyCounts) add(partition int, result scan.Result) {
	if result.Key == "" {
		return
	}
	if k.objects[partition] == nil {
		k.objects[partition], k.sampled[partition] = map[string]int{}, map[string]int{}
	}
	k.objects[partition][result.Key]++
	if n := k.samples[load.Sample(result.Object.Resource.GroupKind(), result.Object.ID().NamespacedName)]; n > 0 {
		k.sampled[partition][result.Key] += n
	}
}

// heaviest does not go by objects for work, unless there is only one key: a small key can be the busy one.
func (k *keyCounts) heaviest(partition int, measure v1alpha1.BalanceMeasure) string {
	counts := k.objects[partition]
	if measure == v1alpha1.BalanceByWork && (len(counts) > 1 || k.oneNamespace) {
		counts = k.sampled[partition]
	}
	if len(counts) == 0 {
		return ""
	}
	return slices.MinFunc(slices.Collect(maps.Keys(counts)), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b))
	})
}

// loadsOf returns the load of a member's partitions, as far as it is known.
func loadsOf(
	kind membership.Kind, m cluster.Member, measure v1alpha1.BalanceMeasure, count *objectCounts,
) map[int]float64 {
	if !kind.AnswersTables && count.forbidden == nil {
		return count.byPartition(kind, m)
	}
	loads := balance.Reported(m, measure)
	if loads == nil || measure != v1alpha1.BalanceByObjects || count.forbidden != nil || count.keys.oneNamespace {
		return loads
	}
	// A report lacks the partitions that have just been gained, and the count has them.
	counted := count.byPartition(kind, m)
	maps.Copy(counted, loads)
	return counted
}

// addLoad fills in the loads of r.Members, which are in the order of members. It leaves an idle Ring as it is.
func (r *Ring) addLoad(ring *v1alpha1.Ring, members []cluster.Member, count *objectCounts) {
	kind, measure := membership.Of(ring), v1alpha1.BalanceByWork
	if r.BalanceBy == v1alpha1.BalanceByObjects || !kind.AnswersTables {
		measure = v1alpha1.BalanceByObjects
	}
	totals, unmeasured := map[int]int{}, map[int]int{} // by index of the member
	var hottest []HotPartition
	for i, m := range members {
		loads, total := loadsOf(kind, m, measure, count), 0.0
		for p, amount := range loads {
			total += amount
			if balance.Round(amount, measure) > 0 {
				hottest = append(hottest, HotPartition{Partition: p, Member: m.Name, Load: balance.Round(amount, measure)})
			}
		}
		if loads != nil {
			totals[i], unmeasured[i] = balance.Round(total, measure), max(m.Partitions.Len()-len(loads), 0)
		}
	}
	means := map[string]load.Mean{} // by pool
	for i, total := range totals {
		mean := means[members[i].Pool]
		mean.Add(float64(total), float64(members[i].Weight))
		means[members[i].Pool] = mean
		if total > 0 {
			r.LoadMeasure = measure
		}
	}
	if r.LoadMeasure == "" {
		return
	}
	for i, total := range totals {
		m := &r.Members[i]
		m.Load, m.Unmeasured = &total, unmeasured[i]
		if mean := means[m.Pool]; mean.PerWeight() > 0 {
			m.LoadRatio = new(math.Round(100*mean.Ratio(float64(total), float64(m.Weight))) / 100)
		}
	}
	slices.SortFunc(hottest, func(a, b HotPartition) int {
		return cmp.Or(b.Load-a.Load, a.Partition-b.Partition, cmp.Compare(a.Member, b.Member))
	})
	for _, hot := range hottest[:min(len(hottest), namedHottest)] {
		hot.Key, hot.KeyCount = count.keys.heaviest(hot.Partition, measure), len(count.keys.objects[hot.Partition])
		if hot.Key == "" {
			hot.SomeKeys = slices.Sorted(maps.Keys(count.keys.objects[hot.Partition]))[:min(hot.KeyCount, namedKeys)]
		}
		r.Hottest = append(r.Hottest, hot)
	}
}

func (r Ring) printLoad(page *display.Page) {
	rows := []display.Row{display.Cells(display.Strong, "MEMBER")}
	most := 0
	for _, m := range r.Members {
		rows = append(rows, display.Cells(display.Plain, m.Name))
		if m.Load != nil {
			most = max(most, *m.Load)
		}
	}
	display.AddColumn(rows, "POOL", r.Members, func(m Member) string { return m.Pool })
	display.AddColumnWithDefault(rows, "WEIGHT", "1", r.Members, func(m Member) string { return balance.Weight(m.Weight) })
	display.AddColumnWithDefault(rows, "LOAD", "not reported", r.Members, func(m Member) string {
		if m.Load == nil {
			return ""
		}
		return display.Bar(*m.Load, most)
	})
	display.AddColumn(rows, strings.ToUpper(string(r.LoadMeasure)), r.Members, func(m Member) string {
		if m.Load == nil {
			return ""
		}
		return r.formatLoad(*m.Load)
	})
	display.AddColumn(rows, "OF MEAN", r.Members, func(m Member) string {
		if m.LoadRatio == nil {
			return ""
		}
		return fmt.Sprintf("%.0f%%", *m.LoadRatio*100)
	})
	display.AddColumn(rows, "UNMEASURED", r.Members, func(m Member) string {
		if m.Unmeasured == 0 {
			return ""
		}
		return text.Count(m.Unmeasured, "partition")
	})
	if len(rows[0].Cells) > 1 {
		page.Gap()
		heading := "Load"
		if !slices.ContainsFunc(r.Members, func(m Member) bool { return m.Load != nil }) {
			heading = "Placement"
		}
		page.Linef(display.Plain, "%s, with the members balanced by %s:", heading, strings.ToLower(string(r.BalanceBy)))
		page.Table(rows...)
		if slices.ContainsFunc(r.Members, func(m Member) bool { return m.Unmeasured > 0 }) {
			page.Linef(
				display.Caution,
				"  These figures leave out the unmeasured partitions. One is measured a few seconds after it moves.",
			)
		}
	}
	if r.MembersNeeded > 0 {
		where := ""
		if len(r.Pools) > 0 {
			where = " outside the pools"
		}
		page.Gap()
		page.Linef(display.Plain, "Members needed: %d%s, to be at most 70%% busy", r.MembersNeeded, where)
	}
}

func (r Ring) printHottest(page *display.Page) {
	if len(r.Hottest) == 0 {
		return
	}
	rows := []display.Row{display.Cells(display.Strong, "PARTITION", strings.ToUpper(string(r.LoadMeasure)), "MEMBER")}
	for _, hot := range r.Hottest {
		rows = append(rows, display.Cells(display.Plain, hot.Partition, r.formatLoad(hot.Load), hot.Member))
	}
	display.AddColumn(rows, "KEY", r.Hottest, func(hot HotPartition) string {
		switch key := text.Clip(hot.Key, 40); {
		case hot.KeyCount <= 1:
			return key
		case key == "":
			return fmt.Sprintf("(%d keys, such as %s)", hot.KeyCount, text.Clip(strings.Join(hot.SomeKeys, ", "), 40))
		default:
			return fmt.Sprintf("%s (+%d more)", key, hot.KeyCount-1)
		}
	})
	page.Gap()
	page.Linef(display.Plain, "Hottest partitions:")
	page.Table(rows...)
}

func (r Ring) formatLoad(amount int) string {
	if r.LoadMeasure == v1alpha1.BalanceByWork {
		return fmt.Sprint(amount, " ms/s")
	}
	return fmt.Sprint(amount)
}
