package terminationlog

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/ring/membership"
)

func open(t testing.TB) (*Log, string) {
	path := filepath.Join(t.TempDir(), "log")
	if err := os.WriteFile(path, []byte("the program's own text"), 0o600); err != nil {
		t.Fatal(err)
	}
	log, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := log.AddLease("a", true); err != nil {
		t.Fatal(err)
	}
	return log, path
}

func workOn(objects, nameLength int) (work []activity.Work) {
	for i := range objects {
		name := fmt.Sprintf("%0*d", nameLength, i)
		work = append(work, activity.Work{ObjectName: v1alpha1.ObjectName{Kind: "Task", Namespace: "n", Name: name}})
	}
	return work
}

func TestTheServerReadsTheNewestWorkThatFits(t *testing.T) {
	log, path := open(t)
	for _, c := range []struct{ objects, nameLength, least int }{{500, 253, 4}, {500, 20, 15}, {1, 1, 1}, {0, 0, 0}} {
		work := workOn(c.objects, c.nameLength)
		if err := log.SetWork("a", work); err != nil {
			t.Fatal(err)
		}
		text, _ := os.ReadFile(path)
		ended := membership.Terminations(&corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: string(text)}},
		}}}})
		if len(ended) != 1 || !ended[0].Death.NamesWork || !strings.HasPrefix(string(text), "the program's own text\n") {
			t.Fatalf("%+v: read %+v from %q", c, ended, text)
		}
		if got := ended[0].Death.Work; len(got) < c.least || len(got) > c.objects || (len(got) > 0 && got[0] != work[0]) {
			t.Errorf("%+v: read %+v", c, got)
		}
	}
}

// This is what each reconcile costs in a Pod.
func BenchmarkSetWork(b *testing.B) {
	log, _ := open(b)
	work := workOn(5, 30)
	for b.Loop() {
		_ = log.SetWork("a", work)
	}
}
