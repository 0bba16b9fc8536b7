//go:build linux

package launcher

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func mebibytes(t *testing.T, pid, field string) float64 {
	kiB, err := strconv.Atoi(strings.TrimSuffix(status(pid, field), " kB"))
	testbed.Must(t, err)
	return float64(kiB) / 1024
}

// awaitCount waits until that many ConfigMaps have a label's value, for as long as their number grows.
func (s scope) awaitCount(label, value string, want int) {
	for count := 0; count < want; {
		testbed.Eventually(s.t, func() error {
			time.Sleep(3 * time.Second) // Lists of this size without a pause would slow down what they wait for.
			list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
			testbed.Must(s.t, s.Client.List(s.t.Context(), list, client.InNamespace(s.Name),
				client.MatchingLabels{label: value}))
			if len(list.Items) <= count {
				return fmt.Errorf("%d objects have %s=%s, want %d", len(list.Items), label, value, want)
			}
			count = len(list.Items)
			return nil
		})
	}
}

// The launcher sees objects only when they are drained, and in the child's metrics. Here all are drained at once, and
// they are more than it keeps in memory. The binary is built as a release is, because the limit is promised for that.
func TestTheLaunchersMemoryStaysUnder40MiB(t *testing.T) {
	testbed.Long(t)
	const objects = 5000
	s := newScope(t)
	s.StartRing(ringSpec)
	binary := filepath.Join(s.dir, "signet-run")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary,
		"./cmd/signet-run")
	build.Dir, build.Env, build.Stderr = testbed.Path("."), append(os.Environ(), "CGO_ENABLED=0"), t.Output()
	testbed.Must(t, build.Run())

	a := s.startWith([]string{binary}, "a", "--idle-timeout=1h", "--settle=2s")
	s.settle(a)
	measure := func(when string) {
		// The watchdog's other pages are those of the binary, which are in memory once and count for the launcher.
		launcher, watchdog := mebibytes(t, strconv.Itoa(a.PID()), "VmHWM"), mebibytes(t, a.watchdog(), "RssAnon")
		t.Logf("%s: the launcher's peak is %.1f MiB, and the watchdog adds %.1f, after %d starts", when, launcher, watchdog,
			len(a.events("start")))
		if launcher+watchdog >= 40 {
			t.Error("that is not under 40 MiB")
		}
	}
	measure("With no objects")

	testbed.Must(t, testbed.InParallel(objects, func(i int) error {
		obj := &corev1.ConfigMap{ObjectMeta: s.Meta(strconv.Itoa(i), "key", keyIn(0), "next", keyIn(1))}
		obj.Annotations = map[string]string{"note": strings.Repeat("x", 2048)}
		return s.Client.Create(t.Context(), obj)
	}))
	quiet := s.tell("a", "verbose")
	a.await("seen-verbose", 2)
	quiet()
	measure("With 5,000 objects and 200,000 series")

	finish := s.tell("a", "busy")
	s.EditRing(strings.Replace(ringSpec, "'key'", "'next'", 1))
	s.awaitCount(v1alpha1.DrainLabel(s.Name), v1alpha1.DrainRequested, objects)
	finish()
	s.awaitCount(v1alpha1.PartitionLabel(s.Name), "1", objects)
	s.settle(a)
	measure("After draining them all")
	if starts := len(a.events("start")); starts > 3 {
		t.Errorf("the child was started %d times, want two restarts at most", starts)
	}
}
