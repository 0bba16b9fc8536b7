//go:build linux

package isolation

import (
	"context"
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// One tenant creates 1,000 Tasks of 100 ms, while another edits a Task every second. One process with four workers has
// them all: first with the library, and then without it. Run it with -benchtime=1x -run=None, because the
// tests leave Tasks behind that crash an unsharded process.
func BenchmarkOneTenantBesideAnother(b *testing.B) {
	waitWith, tookWith := flood(b, true)
	waitWithout, tookWithout := flood(b, false)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(waitWith.Seconds(), "s-longest-wait")
	b.ReportMetric(waitWithout.Seconds(), "s-longest-wait-unsharded")
	b.ReportMetric(tookWithout.Seconds()/tookWith.Seconds(), "throughput/unsharded")
}

func flood(b *testing.B, withLibrary bool) (longestWait, took time.Duration) {
	const tasks = 1000
	s := &scope{Scope: cluster.NewScope(b), t: b, dir: b.TempDir()}
	s.StartRing(ringSpec)
	args := []string{"--kubeconfig=" + cluster.Kubeconfig, "--locks=" + s.dir}
	if withLibrary {
		args = append(args, "--ring="+s.Name, "--lease-duration=15s")
	}
	process, err := cluster.Run(fragile, args...)
	testbed.Must(b, err)
	defer process.Kill()
	light := s.newTaskWithKey("light", "light", "", "")
	s.awaitServed(time.Minute, light)

	began, heavy := time.Now(), make([]*unstructured.Unstructured, tasks)
	testbed.Must(b, testbed.InParallel(tasks, func(i int) error {
		heavy[i] = s.task(fmt.Sprint("heavy-", i), "heavy", "", "100ms")
		return s.Client.Create(b.Context(), heavy[i])
	}))
	for ticks := time.Tick(time.Second); !s.isServed(heavy[tasks*9/10]); <-ticks {
		edited := time.Now()
		s.edit(light)
		s.awaitServed(longest, light)
		longestWait = max(longestWait, time.Since(edited))
	}
	s.awaitServed(longest, heavy[tasks-50:]...)
	took = time.Since(began)
	testbed.Must(b, s.Client.DeleteAllOf(context.Background(), light, client.InNamespace(s.Name)))
	return longestWait, took
}
