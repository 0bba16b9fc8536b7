// Package load measures a member's objects and work, and reads and writes the report of them on its Lease. It does no
// I/O.
package load

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

const (
	// maxBytes keeps a report, its annotation's name and its entry in managedFields within 2 KB.
	maxBytes       = 1900
	maxSampleBytes = 500
	// No real member comes near these, so a report beyond them is wrong.
	maxObjects = 100_000_000
	maxBusy    = 10_000 * Worker
	maxDemand  = 1000

	// Worker is the busy time of one worker that never rests, in microseconds a second.
	Worker = 1_000_000
	// Samples is how many objects are named to find the key that weighs most in a partition.
	Samples = 5
)

// Amount is the load of one partition, or of several.
type Amount struct {
	Objects int64
	// Busy is the time spent reconciling, in microseconds a second.
	Busy int64
}

// By returns the objects if that is the measure, and otherwise the busy time.
func (a Amount) By(measure v1alpha1.BalanceMeasure) int64 {
	if measure == v1alpha1.BalanceByObjects {
		return a.Objects
	}
	return a.Busy
}

// Add returns the sum of two amounts.
func (a Amount) Add(other Amount) Amount {
	return Amount{a.Objects + other.Objects, a.Busy + other.Busy}
}

// Report is the load of the partitions that have been measured.
type Report struct {
	Partitions map[int]Amount
	// Rest is the sum over the lightest RestCount partitions, for which there was no room in Partitions.
	Rest      Amount
	RestCount int
	// Demand is how busy the member's busiest controller would be if it also cleared its queue within a minute. 1 is fully
	// busy.
	Demand float64
	// Samples name objects that were drawn in proportion to their load, as <Kind>.<group>/<namespace>/<name>, by
	// partition.
	Samples map[int][]string
}

// wire is a Report as JSON. A row is a partition, or for the rest their number, then the objects and the busy time.
type wire struct {
	Partitions [][3]int64       `json:"partitions,omitempty"`
	Rest       [3]int64         `json:"rest,omitzero"`
	Demand     float64          `json:"demand,omitempty"`
	Samples    map[int][]string `json:"samples,omitempty"`
}

// Total returns the load of all the partitions.
func (r *Report) Total() Amount {
	total := r.Rest
	for _, amount := range r.Partitions {
		total = total.Add(amount)
	}
	return total
}

// Over returns the load of each measured partition among those held. The rest are spread evenly, if they can be told
// from partitions that have not been measured yet.
func (r *Report) Over(held v1alpha1.PartitionSet, measure v1alpha1.BalanceMeasure) map[int]float64 {
	loads := make(map[int]float64, held.Len())
	for p, amount := range r.Partitions {
		if held.Has(p) {
			loads[p] = float64(amount.By(measure))
		}
	}
	if r.RestCount == held.Len()-len(loads) {
		for p := range held.All() {
			if _, listed := loads[p]; !listed {
				loads[p] = float64(r.Rest.By(measure)) / float64(r.RestCount)
			}
		}
	}
	return loads
}

// Encode returns the report as an annotation. It lists as many partitions as fit, the heaviest by that measure first.
func (r *Report) Encode(measure v1alpha1.BalanceMeasure) string {
	out := wire{Samples: map[int][]string{}, Rest: [3]int64{int64(r.RestCount), r.Rest.Objects, r.Rest.Busy}}
	if r.Demand > 0 { // This leaves out NaN, which JSON cannot hold.
		out.Demand = math.Floor(min(r.Demand, maxDemand)*1000) / 1000
	}
	room := maxSampleBytes
	for p, names := range r.Samples {
		for _, name := range names {
			room -= size(name)
			if room >= 0 {
				out.Samples[p] = append(out.Samples[p], name)
			}
		}
	}
	rows := make([][3]int64, 0, len(r.Partitions))
	for p, amount := range r.Partitions {
		rows = append(rows, [3]int64{int64(p), amount.Objects, amount.Busy})
	}
	weight := func(row [3]int64) int64 { return Amount{row[1], row[2]}.By(measure) }
	slices.SortFunc(rows, func(a, b [3]int64) int {
		return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(b[1], a[1]), cmp.Compare(a[0], b[0]))
	})
	room = maxBytes - size(out) - len(`"partitions":[],"rest":[1024,100000000,10000000000],`)
	for _, row := range rows {
		room -= digits(row[0]) + digits(row[1]) + digits(row[2]) + len("[,,],")
		if room >= 0 {
			out.Partitions = append(out.Partitions, row)
		} else {
			out.Rest = [3]int64{out.Rest[0] + 1, out.Rest[1] + row[1], out.Rest[2] + row[2]}
		}
	}
	text, _ := json.Marshal(out) // It has only strings and finite numbers.
	return string(text)
}

// size returns the length of a value in JSON, with a comma.
func size[T string | wire](value T) int {
	text, _ := json.Marshal(value)
	return len(text) + 1
}

func digits(n int64) int { return len(strconv.AppendInt(make([]byte, 0, 20), n, 10)) }

// Parse reads an annotation, and refuses one that cannot be true.
func Parse(text string) (*Report, error) {
	var in wire
	if len(text) > 2048 {
		return nil, errors.New("is longer than 2 KB")
	}
	if json.Unmarshal([]byte(text), &in) != nil {
		return nil, errors.New("is not a report of load in JSON")
	}
	for _, row := range append(slices.Clip(in.Partitions), in.Rest) {
		if row[0] < 0 || row[0] > v1alpha1.MaxPartitions || row[1] < 0 || row[1] > maxObjects || row[2] < 0 ||
			row[2] > maxBusy {
			return nil, fmt.Errorf("has the impossible row %v", row)
		}
	}
	if in.Demand < 0 || in.Demand > maxDemand {
		return nil, fmt.Errorf("has the impossible demand %g", in.Demand)
	}
	r := &Report{
		Partitions: make(map[int]Amount, len(in.Partitions)), Rest: Amount{in.Rest[1], in.Rest[2]},
		RestCount: int(in.Rest[0]), Demand: in.Demand, Samples: in.Samples,
	}
	for _, row := range in.Partitions {
		r.Partitions[int(row[0])] = Amount{row[1], row[2]}
	}
	return r, nil
}
