// Package replica tests one replica of the server from its start. Each test has a cluster of its own, because it
// measures the whole process or restarts it.
package replica

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/test/testbed"
)

var (
	binary = flag.String("server", "", "A server to test in place of this checkout's.")
	scale  = flag.Float64("scale", 1, "A factor for the numbers of objects and requests.")
)

// maxResidentMiB is half of the limit that the server is shipped with.
const maxResidentMiB = 256

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	// The server must collect garbage as it does when it is deployed, and not as make has test programs do.
	if err := os.Unsetenv("GOGC"); err != nil {
		panic(err)
	}
	m.Run()
}

func scaled(n int) int { return int(float64(n) * *scale) }

func newScope(t *testing.T, apiServerFlags map[string]string) *testbed.Scope {
	t.Helper()
	cluster, err := testbed.Start(context.Background(), testbed.Options{
		CRDs: []string{"testdata/crds.yaml"}, APIServerFlags: apiServerFlags,
	})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, cluster.Stop()) })
	return cluster.NewScope(t)
}

func startServer(t *testing.T, s *testbed.Scope) *testbed.Server {
	t.Helper()
	path := *binary
	if path == "" {
		built, err := testbed.Build(t.Context(), "./cmd/server")
		testbed.Must(t, err)
		path = built
	}
	// No test here is about failing over, so a loaded machine must not cause it.
	server, err := s.StartServerBinary(t.Context(), path, "--lease-duration=2m")
	testbed.Must(t, err)
	return server
}

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// checkPeak checks the most memory that the server has had since it started.
func checkPeak(t *testing.T, server *testbed.Server, during string) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.PID()))
	if err != nil {
		t.Fatalf("reading the server's peak memory, which needs Linux and a running server: %v\n%s", err, server.Log())
	}
	kib, err := strconv.Atoi(string(peakResident.FindSubmatch(status)[1]))
	testbed.Must(t, err)
	t.Logf("%s: a peak of %d MiB", during, kib>>10)
	if kib>>10 >= maxResidentMiB {
		t.Errorf("that is not under %d MiB", maxResidentMiB)
	}
}

// eventuallyAll is testbed.Eventually for work on hundreds of megabytes, which can take over a minute.
func eventuallyAll(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Duration(max(scaled(4), 4)) * time.Minute)
	err := testbed.Wait(t.Context(), check)
	for err != nil && time.Now().Before(deadline) {
		err = testbed.Wait(t.Context(), check)
	}
	testbed.Must(t, err)
}
