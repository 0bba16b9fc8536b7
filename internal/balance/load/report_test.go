package load_test

import (
	"maps"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
)

func TestASmallReportIsReadBackWhole(t *testing.T) {
	want := &load.Report{
		Partitions: map[int]load.Amount{0: {}, 7: {Objects: 3, Busy: 250}}, Demand: 0.25,
		Samples: map[int][]string{7: {"Pod/a/b"}},
	}
	got, err := load.Parse(want.Encode(v1alpha1.BalanceByWork))
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestAReportFitsAndKeepsTheTotalAndTheHeaviest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		measure := rapid.SampledFrom([]v1alpha1.BalanceMeasure{v1alpha1.BalanceByObjects, v1alpha1.BalanceByWork}).
			Draw(t, "measure")
		// JSON takes six bytes for a "<".
		name := strings.Repeat(rapid.SampledFrom([]string{"x", "<"}).Draw(t, "letter"),
			rapid.IntRange(1, 640).Draw(t, "length"))
		report := &load.Report{Partitions: map[int]load.Amount{}, Demand: rapid.Float64Range(0, 2000).Draw(t, "demand")}
		report.Samples = map[int][]string{1023: {name, name, name, name, name}}
		objects, busy := rapid.Int64Range(1, 90_000).Draw(t, "objects"), rapid.Int64Range(1, 9*load.Worker).Draw(t, "busy")
		for p := range rapid.SampledFrom([]int64{1, 90, 360, v1alpha1.MaxPartitions}).Draw(t, "partitions") {
			report.Partitions[int(p)] = load.Amount{Objects: (p + 1) * 7919 % objects, Busy: (p + 1) * 104_729 % busy}
		}
		text := report.Encode(measure)
		got, err := load.Parse(text)
		if err != nil || len(text) > 1900 {
			t.Fatalf("%d bytes: %v", len(text), err)
		}
		if got.Total() != report.Total() || len(got.Partitions)+got.RestCount != len(report.Partitions) {
			t.Fatalf("%d and %d partitions with %v, want %d with %v", len(got.Partitions), got.RestCount, got.Total(),
				len(report.Partitions), report.Total())
		}
		lightest := int64(math.MaxInt64)
		for _, amount := range got.Partitions {
			lightest = min(lightest, amount.By(measure))
		}
		for p, amount := range report.Partitions {
			if _, listed := got.Partitions[p]; !listed && amount.By(measure) > lightest {
				t.Fatalf("partition %d with %v is left out, and one with %d is not", p, amount, lightest)
			}
		}
	})
}

func TestAnyDemandCanBeEncoded(t *testing.T) {
	for _, c := range [][2]float64{{math.NaN(), 0}, {math.Inf(1), 1000}, {-1, 0}, {0.12345, 0.123}} {
		if got, err := load.Parse((&load.Report{Demand: c[0]}).Encode("")); err != nil || got.Demand != c[1] {
			t.Errorf("%g: got %+v, %v, want %g", c[0], got, err, c[1])
		}
	}
}

func TestParseRefusesWhatCannotBeTrue(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "is not a report of load in JSON",
		"[1]":                                  "is not a report of load in JSON",
		`{"partitions":[[1,2,3.5]]}`:           "is not a report of load in JSON",
		`{"demand":1e999}`:                     "is not a report of load in JSON",
		strings.Repeat(" ", 2047) + "{}":       "is longer than 2 KB",
		`{"partitions":[[-1,0,0]]}`:            "has the impossible row [-1 0 0]",
		`{"partitions":[[5000,0,0]]}`:          "has the impossible row [5000 0 0]",
		`{"partitions":[[1,-2,0]]}`:            "has the impossible row [1 -2 0]",
		`{"partitions":[[1,0,1000000000000]]}`: "has the impossible row [1 0 1000000000000]",
		`{"rest":[1,1000000000,0]}`:            "has the impossible row [1 1000000000 0]",
		`{"demand":-1}`:                        "has the impossible demand -1",
		`{"demand":1e9}`:                       "has the impossible demand 1e+09",
	} {
		if _, err := load.Parse(text); err == nil || err.Error() != want {
			t.Errorf("%.40s: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{
		"null", `{"rest":[0,5,5]}`, `{"partitions":[[1024,1,1],[],[1,2,3,4]],"rest":[3,1,1],"samples":{"-1":[""]}}`,
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		report, err := load.Parse(text)
		if err != nil {
			return
		}
		held := v1alpha1.FirstPartitions(4)
		for p, amount := range report.Over(held, v1alpha1.BalanceByWork) {
			if !held.Has(p) || amount < 0 || math.IsNaN(amount) || math.IsInf(amount, 0) {
				t.Errorf("partition %d has the load %g", p, amount)
			}
		}
	})
}

func TestOverSpreadsTheRestOnlyIfItKnowsWhere(t *testing.T) {
	report := &load.Report{
		Partitions: map[int]load.Amount{0: {Busy: 9}, 8: {Busy: 7}}, Rest: load.Amount{Busy: 6}, RestCount: 2,
	}
	for held, want := range map[int]map[int]float64{3: {0: 9, 1: 3, 2: 3}, 4: {0: 9}} {
		if got := report.Over(v1alpha1.FirstPartitions(held), v1alpha1.BalanceByWork); !maps.Equal(got, want) {
			t.Errorf("over %d partitions: got %v, want %v", held, got, want)
		}
	}
}

func TestSamplesAreReadBack(t *testing.T) {
	for kind, name := range map[schema.GroupKind]types.NamespacedName{
		{Kind: "Node"}: {Name: "a"}, {Group: "x.dev", Kind: "Site"}: {Namespace: "n", Name: "a.b"},
	} {
		if gotKind, gotName := load.ParseSample(load.Sample(kind, name)); gotKind != kind || gotName != name {
			t.Errorf("got %v %v, want %v %v", gotKind, gotName, kind, name)
		}
	}
}
