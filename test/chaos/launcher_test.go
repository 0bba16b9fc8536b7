//go:build chaos

package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

// launcherMode is how a launcher gives its child a share, and takes part of it away.
type launcherMode struct{ flags, childFlags []string }

var (
	withSelector = &launcherMode{childFlags: []string{"--selector={selector}"}}
	withRestarts = &launcherMode{childFlags: []string{"--kubeconfig={kubeconfig}"}}
	withForget   = &launcherMode{flags: []string{"--on-loss=forget"}, childFlags: withRestarts.childFlags}
	// launcherModes go to the replicas in turn, so objects move between all of them.
	launcherModes = []*launcherMode{withForget, withSelector, withRestarts}
)

// launchLauncher shortens the launcher's waits in step with its Lease. A child takes up to half a second to stop,
// so some exit in time and some are killed.
func (s *stage) launchLauncher(_ context.Context, r *replica, name string, env []string) (*testbed.Process, error) {
	free, err := testbed.FreeAddresses(1)
	if err != nil {
		return nil, err
	}
	// The port is free between two children, so it is on a loopback address that nothing else uses.
	metrics := strings.Replace(free[0], "127.0.0.1", fmt.Sprint("127.0.1.", 1+rand.N(250)), 1)
	mode := cmp.Or(s.launcherMode, launcherModes[r.number%len(launcherModes)])
	return s.launch(env, s.launcher, slices.Concat([]string{
		"--kubeconfig=" + r.kubeconfig, "--ring=" + launcherRing, "--name=" + name, "--lease-duration=" +
			leaseDuration.String(),
		"--child-metrics=" + metrics, "--settle=200ms", "--idle-timeout=200ms", "--stop-timeout=400ms",
	}, mode.flags, s.launcherFlags, []string{
		"--", s.child, "--kubeconfig=" + r.kubeconfig, "--container=" + name, "--history=" + s.dir, "--metrics=" + metrics,
	}, mode.childFlags, s.memberFlags)...)
}

// launched is a claimed launcher with the two processes that it has started.
type launched struct {
	*process
	child, watchdog *os.Process
}

// onLauncher strikes a launcher while its child runs. harm goes on in the background, and returns an error if it had no
// effect. It finds the launcher stopped, so that the child cannot be replaced just before it strikes.
func onLauncher(harm func(ctx context.Context, s *stage, l launched, span time.Duration) error) strike {
	return func(ctx context.Context, s *stage, dice *rand.Rand) (string, error) {
		p, span := pick(dice, s.ring(launcherRing).members).claim(), pastTheLease(dice)
		if p == nil {
			return "", errNoTarget
		}
		l := launched{process: p}
		p.Signal(syscall.SIGSTOP)
		err := awaitState(ctx, p.PID(), stopped+ended)
		l.watchdog = childOf(p.PID(), "signet-watchdog")
		if l.watchdog != nil {
			l.child = childOf(l.watchdog.Pid, s.child)
		}
		if err != nil || l.child == nil || l.watchdog == nil {
			p.Signal(syscall.SIGCONT)
			p.doomed.Unlock()
			if err == nil {
				err = errNoTarget
			}
			return "", err
		}
		s.faults.Go(func() {
			if err := harm(ctx, s, l, span); err != nil && ctx.Err() == nil {
				s.t.Errorf("a fault of %s: %v", p.name, err)
			}
			if !p.signalled.Load() {
				p.doomed.Unlock()
			}
		})
		return p.name, nil
	}
}

// killLauncher leaves it to the kernel and the watchdog to end the child.
func killLauncher(ctx context.Context, _ *stage, l launched, _ time.Duration) error {
	l.signalled.Store(true)
	l.Kill()
	return errors.Join(testbed.Contains(fmt.Sprint(l.Wait()), "killed"), awaitState(ctx, l.child.Pid, ended))
}

// killContainer kills the watchdog too, and leaves the Lease to run out.
func killContainer(ctx context.Context, s *stage, l launched, span time.Duration) error {
	l.reportLate.Store(true)
	_, _ = l.watchdog.Kill(), l.child.Kill() // Either may have just ended.
	defer sleep(ctx, reportDelay+time.Second)
	return killLauncher(ctx, s, l, span)
}

func terminateLauncher(ctx context.Context, _ *stage, l launched, _ time.Duration) error {
	l.signalled.Store(true)
	l.Signal(syscall.SIGTERM)
	l.Signal(syscall.SIGCONT)
	return errors.Join(awaitState(ctx, l.PID(), ended), awaitState(ctx, l.child.Pid, ended))
}

func killChild(ctx context.Context, _ *stage, l launched, _ time.Duration) error {
	return l.killAndAwaitNotice(ctx, l.child)
}

func killWatchdog(ctx context.Context, _ *stage, l launched, _ time.Duration) error {
	return l.killAndAwaitNotice(ctx, l.watchdog)
}

// killAndAwaitNotice waits until the child has gone and the launcher has said so.
func (l launched) killAndAwaitNotice(ctx context.Context, victim *os.Process) error {
	before := len(l.Log())
	err := victim.Kill()
	l.Signal(syscall.SIGCONT)
	return errors.Join(err, awaitState(ctx, l.child.Pid, ended), testbed.Wait(ctx, func() error {
		// The end is no failure if the launcher was stopping the child anyway.
		if log := l.Log()[before:]; !strings.Contains(log, "The child failed") &&
			!strings.Contains(log, "The child has ended") {
			return errors.New("the launcher has not noticed the child's end")
		}
		return nil
	}))
}

// pauseLauncher lets the child run on. It is not recorded as a pause, because it excuses no overlap.
func pauseLauncher(ctx context.Context, _ *stage, l launched, span time.Duration) error {
	defer l.Signal(syscall.SIGCONT)
	sleep(ctx, span)
	return awaitState(ctx, l.PID(), stopped)
}

// pauseContainer wakes the child first, which is the worst order.
func pauseContainer(ctx context.Context, s *stage, l launched, span time.Duration) error {
	since := time.Now()
	_, _ = l.watchdog.Signal(syscall.SIGSTOP), l.child.Signal(syscall.SIGSTOP)
	err := errors.Join(awaitState(ctx, l.watchdog.Pid, stopped+ended), awaitState(ctx, l.child.Pid, stopped+ended))
	sleep(ctx, span)
	_, _ = l.child.Signal(syscall.SIGCONT), l.watchdog.Signal(syscall.SIGCONT)
	l.Signal(syscall.SIGCONT)
	s.history.Add(history.Record{Type: history.Paused, Process: l.name, Since: since})
	// The Lease has run out, so the child must go. Until then the claim keeps a second pause away.
	return errors.Join(err, awaitState(ctx, l.child.Pid, ended))
}

// The states of a process, as letters of /proc/PID/stat.
const stopped, ended = "T", "ZX"

// stat returns a process's state and parent. One that does not exist is dead.
func stat(pid int) (state string, parent int) {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	text := string(content)
	if _, err := fmt.Sscan(text[strings.LastIndex(text, ")")+1:], &state, &parent); err != nil {
		return "X", 0
	}
	return state, parent
}

func awaitState(ctx context.Context, pid int, states string) error {
	return testbed.Wait(ctx, func() error {
		if state, _ := stat(pid); !strings.Contains(states, state) {
			return fmt.Errorf("process %d is in state %s, and not one of %s", pid, state, states)
		}
		return nil
	})
}

// childOf returns the living child of a process that was started under that name, or nil.
func childOf(parent int, program string) *os.Process {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		pid, _ := strconv.Atoi(filepath.Base(dir))
		if _, p := stat(pid); p != parent {
			continue
		}
		if command, _ := os.ReadFile(dir + "/cmdline"); strings.HasPrefix(string(command), program+"\x00") {
			found, _ := os.FindProcess(pid) // It never fails on Unix.
			return found
		}
	}
	return nil
}
