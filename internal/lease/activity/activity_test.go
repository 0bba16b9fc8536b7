package activity

import (
	"strings"
	"testing"
	"time"
)

func at(second int64) time.Time { return time.Unix(1_000_000+second, 0).UTC() }

func TestAReportCoversTheLastMinute(t *testing.T) {
	var r Recorder
	r.Add(at(0), 5, 1)
	r.Add(at(30), 2, 2)
	hung := Running{"ConfigMap/a/b", at(31)}
	for second, want := range map[int64]Report{
		31: {Finished: 7, Failed: 3, Queued: 4, LastSuccess: at(0)},
		60: {Finished: 2, Failed: 2, Queued: 4, LastSuccess: at(0), Oldest: hung},
		90: {Queued: 4, LastSuccess: at(0), Oldest: hung},
	} {
		if got := Parse(r.Encode(at(second), 4, hung)); got == nil || *got != want {
			t.Errorf("after %d s: %+v, want %+v", second, got, want)
		}
	}
	r.Add(at(90), 1, 0)
	if got := Parse(r.Encode(at(90), 0, Running{})); *got != (Report{Finished: 1, LastSuccess: at(90)}) {
		t.Errorf("a bucket that is used again gives %+v", got)
	}
}

func TestWhatIsNoReport(t *testing.T) {
	for _, text := range []string{
		"", "[]", `{"failed":1}`, `{"queued":-1}`, `{"oldest":{"object":"` + strings.Repeat("a", maxBytes) + `"}}`,
	} {
		if got := Parse(text); got != nil {
			t.Errorf("%.30q gives %+v", text, got)
		}
	}
}
