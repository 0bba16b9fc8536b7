package checker

import (
	"testing"
	"time"

	"github.com/signet-k8s/signet/test/chaos/history"
)

func TestADeadConnectionMustBeGivenUp(t *testing.T) {
	died := time.Now()
	for kept, broken := range map[time.Duration]bool{9 * time.Second: false, 45 * time.Second: true} {
		verdict, _ := History([]history.Record{{Type: history.Silenced, Process: "a", Since: died, At: died.Add(kept)}})
		if verdict.Breaks(Reconnects) != broken {
			t.Errorf("kept for %s: %s", kept, verdict)
		}
	}
}

func TestALagMayBeSilentForNinetySeconds(t *testing.T) {
	began := time.Now()
	for silent, broken := range map[time.Duration]bool{85 * time.Second: false, 95 * time.Second: true} {
		records := []history.Record{{Type: history.Lagged, Name: "ring", At: began}}
		for at := time.Duration(0); at < silent; at += time.Second {
			records = append(records, history.Record{
				Type: history.Observed, Name: "ring", At: began.Add(at), Green: true, Unserved: []string{"a"},
			})
		}
		if verdict, _ := History(records); verdict.Breaks(NeverSilent) != broken {
			t.Errorf("silent for %s: %s", silent, verdict)
		}
	}
}
