package checker

import (
	"slices"
	"testing"

	"github.com/signet-k8s/signet/test/chaos/history"
)

// ran is the life of a child, whose launcher has its name with "launcher-" in front.
func ran(process, partitions string, from, to float64) records {
	return records{
		{
			Type: history.Launched, Process: process, Name: "launcher-" + process,
			Detail: "r.signet.dev/partition in (" + partitions + "),!r.signet.dev/drain", At: at(from),
		},
		{Type: history.Alive, Process: process, At: at(to)},
	}
}

func TestChildren(t *testing.T) {
	paused := span(history.Paused, "launcher-a", 2, 8, "")
	apart := slices.Concat(ran("a", "1", 0, 20), ran("b", "2", 0, 20))
	for name, c := range map[string]struct {
		parts []records
		want  Rule
	}{
		"side by side": {[]records{apart}, ""},
		"killed in the middle of work": {
			[]records{ran("a", "1", 0, 2), worked("a", 1, 0), ran("b", "1", 3, 9), worked("b", 4, 5)}, "",
		},
		"one partition in both": {[]records{ran("a", "1,2", 0, 4), ran("b", "2,3", 3, 9)}, OneChild},
		"no partitions": {
			[]records{{{Type: history.Launched, Process: "a", Detail: "!r.signet.dev/drain", At: at(1)}}}, OneChild,
		},
		"an object that moved too soon": {[]records{apart, worked("a", 1, 0), worked("b", 4, 5)}, OneWorker},
		"a moment after a pause": {[]records{
			paused, ran("a", "1", 0, 8.5), worked("a", 1, 8.1), ran("b", "1", 5, 20), worked("b", 6, 9),
			span(history.Wrote, "a", 8.01, 8.05, ""),
		}, ""},
		"new work in that moment": {
			[]records{paused, ran("a", "1", 0, 8.5), worked("a", 8.1, 0), ran("b", "1", 5, 20), worked("b", 6, 9)}, "",
		},
		"running long after a pause":    {[]records{paused, ran("a", "1", 0, 10), ran("b", "1", 5, 20)}, OneChild},
		"working long after a pause":    {[]records{paused, apart, worked("a", 1, 10), worked("b", 5, 11)}, OneWorker},
		"paused only after the overlap": {[]records{paused, ran("a", "1", 0, 8.1), ran("b", "1", 1, 20)}, OneChild},
		"another container paused": {
			[]records{span(history.Paused, "launcher-c", 2, 8, ""), ran("a", "1", 0, 8.1), ran("b", "1", 5, 20)}, OneChild,
		},
	} {
		t.Run(name, func(t *testing.T) {
			all := slices.Concat(c.parts...)
			slices.SortStableFunc(all, func(a, b history.Record) int { return a.At.Compare(b.At) })
			verdict, _ := History(all)
			requireOnly(t, verdict, c.want)
		})
	}
}
