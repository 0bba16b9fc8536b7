//go:build linux

package launcher

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func signalProcess(t *testing.T, pid string, sig syscall.Signal) {
	t.Helper()
	number, err := strconv.Atoi(pid)
	testbed.Must(t, err)
	testbed.Must(t, syscall.Kill(number, sig))
}

func TestTheChildDiesWithTheLauncher(t *testing.T) {
	s := startRing(t)
	s.tell("a", "fork")
	s.tell("a", "daemonize")
	log := filepath.Join(s.dir, "termination-log")
	testbed.Must(t, os.WriteFile(log, nil, 0o644))
	a := s.startWith([]string{"env", "POD_NAME=a", "SIGNET_TERMINATION_LOG=" + log, launcherPath}, "a")
	s.settle(a)
	processes := []string{a.await("pid", 1), a.await("member", 1), a.await("daemon", 1), a.watchdog()}
	testbed.Equal(t, "whether the grandchild runs", alive(processes[1]), true)
	a.Kill()
	awaitDead(t, processes...)
	message, err := os.ReadFile(log)
	testbed.Must(t, err)
	testbed.Must(t, testbed.Contains(string(message), v1alpha1.TerminationLine(a.row().Name)+"\n"))
}

func TestTheChildDoesNotOutliveItsWatchdog(t *testing.T) {
	s := startRing(t)
	a := s.start("a")
	s.settle(a)
	signalProcess(t, a.watchdog(), syscall.SIGKILL)
	awaitDead(t, a.await("pid", 1))
	s.settle(a)

	// With the launcher frozen first, only the kernel is left to kill the child.
	a.Signal(syscall.SIGSTOP)
	signalProcess(t, a.watchdog(), syscall.SIGKILL)
	a.Kill()
	awaitDead(t, a.await("pid", 2))
}

func TestTheChildOfAFrozenLauncherIsKilledBeforeTheFence(t *testing.T) {
	s := startRing(t)
	s.tell("a", "fork")
	s.tell("a", "daemonize")
	a := s.start("a", "--lease-duration=4s")
	s.settle(a)
	b := s.start("b")
	s.settle(a, b)

	a.Signal(syscall.SIGSTOP)
	s.settle(b) // The scope checks that a's child had gone by then.
	testbed.Must(t, testbed.Contains(status(strconv.Itoa(a.PID()), "State"), "stopped"))
	a.Signal(syscall.SIGCONT)
	s.settle(a, b)
	if strings.Contains(a.Log(), "The child failed") {
		t.Error("a child that was killed with the Lease counts as failed")
	}
}

func TestAsTheFirstProcessItReapsOrphansAndObeysSIGTERM(t *testing.T) {
	namespaces := []string{"unshare", "--map-root-user", "--pid", "--mount-proc", "--kill-child"}
	if out, err := command(t, namespaces[0], append(namespaces[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("this machine gives no PID namespace: %v: %s", err, out)
	}
	s := startRing(t)
	s.tell("a", "orphan")
	s.tell("a", "fail-to-stop")
	a := s.startWith(append(namespaces, launcherPath), "a")
	a.await("reaped", 1)
	a.await("start", 1)
	first := childrenOf(t, a.PID())[0]
	testbed.Must(t, testbed.Contains(status(first, "NSpid")+".", "\t1."))
	signalProcess(t, first, syscall.SIGTERM)
	testbed.Equal(t, "the exit code", exitCode(a.Wait()), 7)
}

// link is a way to the API server that loses everything once it is cut.
type link struct {
	cut  atomic.Bool
	lost atomic.Int64
}

type linkWriter struct {
	*link
	next io.Writer
}

func (w linkWriter) Write(data []byte) (int, error) {
	if w.cut.Load() {
		w.lost.Add(1)
		return len(data), nil
	}
	return w.next.Write(data)
}

func (s scope) newLink() (_ *link, kubeconfig string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(s.t, err)
	s.t.Cleanup(func() { _ = listener.Close() })
	server, err := url.Parse(s.Config.Host)
	testbed.Must(s.t, err)
	l := &link{}
	pass := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(linkWriter{l, to}, from)
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", server.Host); err == nil {
				go pass(near, far)
				go pass(far, near)
			}
		}
	}()
	config := rest.CopyConfig(s.Config)
	config.Host = "https://" + listener.Addr().String()
	kubeconfig, err = s.WriteKubeconfig(config)
	testbed.Must(s.t, err)
	return l, kubeconfig
}

func TestTheChildOfACutOffLauncherIsKilledBeforeTheFence(t *testing.T) {
	s := startRing(t)
	s.tell("a", "daemonize")
	network, kubeconfig := s.newLink()
	a := s.start("a", "--lease-duration=4s", "--kubeconfig", kubeconfig)
	s.settle(a)
	b := s.start("b")
	s.settle(a, b)

	s.tell("a", "busy")
	s.tell("a", "linger")
	network.cut.Store(true)
	s.settle(b) // The scope checks that a's child had gone by then.
	if network.lost.Load() == 0 {
		t.Error("the link lost nothing")
	}
	testbed.Must(t, a.probe("/healthz"))
	if a.probe("/readyz") == nil {
		t.Error("a launcher without a Lease is ready")
	}
}

func TestAFailingChildIsRestartedAndReported(t *testing.T) {
	s := startRing(t)
	s.tell("a", "crash")
	a := s.start("a")
	ring := s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonMemberNotServing)
	testbed.Must(t, testbed.Contains(meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionAssigned).Message,
		"The child keeps failing: it exited with code 3"))
	// With back-off, ten failures take longer than any wait.
	if crashes := len(a.events("crash")); crashes < 3 || crashes > 9 {
		t.Errorf("the child ran %d times", crashes)
	}
	testbed.Must(t, testbed.Contains(fmt.Sprint(a.probe("/readyz")), "503", "code 3"))
	testbed.Must(t, a.probe("/healthz"))
}

func TestALauncherTriesAgainAfterLosingItsShareToAFailingChild(t *testing.T) {
	testbed.Long(t)
	s := startRing(t)
	b := s.start("b")
	s.settle(b)
	repair := s.tell("a", "crash")
	a := s.start("a")
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonMemberNotServing)
	testbed.Eventually(t, func() error { return errors.Join(testbed.Contains(b.row().Partitions, "0-11"), b.serves()) })
	testbed.Must(t, testbed.Contains(fmt.Sprint(a.probe("/readyz")), "503"))

	repair()
	s.settle(a, b)
	testbed.Eventually(t, func() error { return a.probe("/readyz") })
}

func TestAChildThatHangsIsReplaced(t *testing.T) {
	testbed.Long(t)
	s := startRing(t)
	a := s.start("a")
	s.settle(a)
	wake := s.tell("a", "hang")
	a.awaitLog("its metrics have been silent")
	wake()
	a.await("start", 2)
	s.settle(a)
}

func TestTheShareMovesWhenNobodyReadsTheLog(t *testing.T) {
	s := startRing(t)
	s.tell("a", "flood")
	// sleep keeps the pipe open, and never reads it.
	a := s.startWith([]string{
		"bash", "-c", `exec "$0" "$@" 2> >(exec setpriv --pdeathsig KILL sleep 600)`, launcherPath,
	}, "a")
	a.await("start", 1)
	b := s.start("b")
	testbed.Eventually(t, func() error {
		return errors.Join(b.serves(), testbed.Contains(b.row().Partitions, "0-11"))
	})
	testbed.Must(t, testbed.Contains(a.lease().Annotations[v1alpha1.AnnotationProblem], "Nobody reads"))
}

func TestNoChildStartsWhileAnotherServesItsMetricsAddress(t *testing.T) {
	s := startRing(t)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "controller_runtime_active_workers 0\n")
	}))
	defer other.Close()
	a := s.start("a", "--child-metrics", other.URL)
	a.awaitLog("another controller serves the address of --child-metrics")
	testbed.Equal(t, "the children that have run", len(a.events("pid")), 0)
}
