package table

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

func parseSet(t *testing.T, text string) set {
	t.Helper()
	partitions, err := v1alpha1.ParsePartitionSet(text)
	if err != nil {
		t.Fatal(err)
	}
	return partitions
}

func TestUnserved(t *testing.T) {
	for name, c := range map[string]struct {
		ring                           types.UID
		held, pending, atOnce, overdue string
	}{
		"all is held":                    {"ring", "0-5", "", "", ""},
		"some are pending":               {"ring", "0-3", "2-3", "2-3", "2-3"},
		"pending, but no longer granted": {"ring", "0-5", "4-5", "", ""},
		"an old answer":                  {"ring", "0-1", "0", "0", "0,2-3"},
		"no answer":                      {"", "", "", "", "0-3"},
		"an answer to another Ring":      {"other", "0-3", "1", "", "0-3"},
	} {
		answer := v1alpha1.Answer{RingUID: c.ring, Held: parseSet(t, c.held)}
		got := Row{Partitions: parseSet(t, "0-3")}.UnservedBy("ring", answer, parseSet(t, c.pending))
		if got.Reported(false).String() != c.atOnce || got.Reported(true).String() != c.overdue {
			t.Errorf("%s: got %q, then %q; want %q, then %q",
				name, got.Reported(false), got.Reported(true), c.atOnce, c.overdue)
		}
	}
}

func TestOnlyALongWaitIsOverdue(t *testing.T) {
	var wait Wait
	start := time.Now()
	for _, step := range []struct {
		second  int
		waiting string
		overdue bool
	}{
		{0, "0", false}, {3, "0-1", false}, {6, "1-2", false}, {9, "2", false},
		{11, "2-3", true}, {12, "3", true}, {13, "", false}, {14, "3", false},
	} {
		now := start.Add(time.Duration(step.second) * time.Second)
		wait = wait.Next(parseSet(t, step.waiting), now)
		if wait.Overdue(now) != step.overdue {
			t.Errorf("after %d s, Overdue is %t", step.second, !step.overdue)
		}
		if wake := wait.Sooner(time.Time{}, now); wake.IsZero() != (step.overdue || step.waiting == "") {
			t.Errorf("after %d s, the next look is at %v", step.second, wake)
		}
	}
}
