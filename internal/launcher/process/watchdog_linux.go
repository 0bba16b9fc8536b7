package process

import (
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// self is this program, even if its file has been replaced since.
	self = "/proc/self/exe"
	// watchdogName is the first argument by which this program knows that it is a watchdog.
	watchdogName = "signet-watchdog"
)

// A watchdog never reaches main. This package imports little, so it is initialised before Kubernetes' packages,
// which would take several times the memory that a watchdog needs.
func init() {
	if len(os.Args) == 1 && os.Args[0] == watchdogName {
		// A service manager sends these to every process, and the program should still get to stop in good order.
		signal.Ignore(unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
		if group := awaitDeadline(); group > 1 {
			_ = unix.Kill(-group, unix.SIGKILL)
		} else if launcher := -group; launcher == unix.Getppid() {
			_ = unix.Kill(launcher, unix.SIGKILL)
		}
		os.Exit(0)
	}
}

// order tells a watchdog when to kill which process group. The time is CLOCK_MONOTONIC's, which both processes share.
// Until the program's group is known, Group is the launcher's id, negated: the program dies with the launcher.
type order struct{ Group, Deadline int64 }

func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It fails only for an unknown clock.
	return time.Duration(now.Nano())
}

// awaitDeadline reads orders from standard input, until the last one is due or its writer has died.
func awaitDeadline() (group int) {
	var last order
	for timeout := -1; ; {
		if last.Group != 0 {
			timeout = int(max(time.Duration(last.Deadline)-monotonic(), 0).Milliseconds()) + 1
		}
		ready, err := unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, timeout)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if ready < 1 || binary.Read(os.Stdin, binary.NativeEndian, &last) != nil {
			return int(last.Group)
		}
	}
}

// watchdog is the launcher's end of a watchdog process.
type watchdog struct {
	cmd    *exec.Cmd
	orders *os.File
	ended  chan struct{}
}

func (r *Runner) startWatchdog() (*watchdog, error) {
	input, orders, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	// Its own session keeps it out of reach of a signal that stops or kills the launcher's process group.
	w := &watchdog{orders: orders, ended: make(chan struct{}), cmd: &exec.Cmd{
		Path: self, Args: []string{watchdogName}, Env: []string{"GOMAXPROCS=1"}, Stdin: input, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}}
	if err := r.start(w.cmd); err != nil {
		return nil, errors.Join(err, orders.Close())
	}
	go func() {
		r.wait(w.cmd)
		close(w.ended)
	}()
	return w, nil
}

func (w *watchdog) arm(group int, deadline time.Time) {
	// In this order, a pause between the two readings of the clock makes the deadline earlier, not later.
	now := monotonic()
	next := order{Group: int64(group), Deadline: int64(now + time.Until(deadline))}
	// A watchdog that takes no orders is of no use, and its end kills the program.
	if w.orders.SetWriteDeadline(time.Now().Add(time.Second)) != nil ||
		binary.Write(w.orders, binary.NativeEndian, next) != nil {
		_ = w.cmd.Process.Kill()
	}
}

// armForLauncher has this process killed at the deadline, in case it is frozen before it can name the program's group.
func (w *watchdog) armForLauncher(deadline time.Time) { w.arm(-os.Getpid(), deadline) }

func (w *watchdog) stop() {
	_ = w.cmd.Process.Kill()
	<-w.ended
	_ = w.orders.Close()
}
