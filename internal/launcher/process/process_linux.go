package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Forwarded are the signals that mean nothing to the launcher and are passed on.
var Forwarded = []os.Signal{unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH, unix.SIGALRM}

// Runner runs one program at a time, and adopts and reaps its orphans. A process may have only one Runner.
type Runner struct {
	mu sync.Mutex
	// awaited are the children whose exit os/exec collects.
	awaited map[int]bool
}

// NewRunner returns a Runner that reaps orphans until ctx ends.
func NewRunner(ctx context.Context) (*Runner, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot adopt the child's orphans: %w", err)
	}
	if _, err := os.Stat(self); err != nil {
		return nil, fmt.Errorf("the launcher needs /proc: %w", err)
	}
	r, exits := &Runner{awaited: map[int]bool{}}, make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() {
		defer signal.Stop(exits)
		for {
			select {
			case <-exits:
				r.reapOrphans(0)
			case <-ctx.Done():
				return
			}
		}
	}()
	return r, nil
}

// reapOrphans reaps the orphans that have ended, and sends the others a signal unless it is 0. It reports whether there
// may be any left. Each living descendant of a program that has ended has an orphan among its ancestors, or is one.
func (r *Runner) reapOrphans(sig unix.Signal) (found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || r.awaited[pid] {
			continue
		}
		// A child in this process's own group, such as a credential plugin, is not the program's, which has its own session.
		if group, err := unix.Getpgid(pid); err != nil || group == unix.Getpgrp() {
			continue
		}
		if reaped, err := unix.Wait4(pid, nil, unix.WNOHANG, nil); err == nil {
			found = true
			if reaped == 0 {
				_ = unix.Kill(pid, sig)
			}
		}
	}
	return found || err != nil
}

func (r *Runner) start(cmd *exec.Cmd) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := cmd.Start()
	if err == nil {
		r.awaited[cmd.Process.Pid] = true
	}
	return err
}

func (r *Runner) wait(cmd *exec.Cmd) {
	_ = cmd.Wait() // A watchdog reports by a pipe.
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.awaited, cmd.Process.Pid)
}

// Process is a running program.
type Process struct {
	// Exited gets one value, once the program and everything that descends from it have ended.
	Exited <-chan Exit

	watchdog *exec.Cmd
	orders   *os.File
}

// Start starts a program with this process's input and output. It is killed at the deadline.
func (r *Runner) Start(command Command, deadline time.Time) (*Process, error) {
	input, orders, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	report, output, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, orders.Close())
	}
	defer output.Close()
	exited := make(chan Exit, 1)
	// Its own session keeps the watchdog out of reach of a signal that stops or kills this process's group.
	p := &Process{Exited: exited, orders: orders, watchdog: &exec.Cmd{
		Path: self, Args: []string{watchdogName}, Env: []string{"GOMAXPROCS=1", "PATH=" + os.Getenv("PATH")},
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, ExtraFiles: []*os.File{input, output},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}}
	if err := r.start(p.watchdog); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the watchdog: %w", err), orders.Close(), report.Close())
	}
	p.order(order{Command: command, Deadline: p.byMonotonicClock(deadline)})
	go func() { exited <- r.await(p, report) }()
	return p, nil
}

// await waits for the watchdog, and kills what it has left if it was killed itself.
func (r *Runner) await(p *Process, report *os.File) Exit {
	defer report.Close()
	defer p.orders.Close()
	r.wait(p.watchdog)
	for r.reapOrphans(unix.SIGKILL) {
		time.Sleep(killInterval)
	}
	var exit Exit
	if json.NewDecoder(report).Decode(&exit) != nil {
		return killed
	}
	return exit
}

// order kills a watchdog that takes none, and with it the program.
func (p *Process) order(next order) {
	if p.orders.SetWriteDeadline(time.Now().Add(5*time.Second)) != nil || json.NewEncoder(p.orders).Encode(next) != nil {
		_ = p.watchdog.Process.Kill() // It has ended.
	}
}

func (*Process) byMonotonicClock(deadline time.Time) time.Duration {
	// In this order, a pause between the two readings of the clock makes the deadline earlier, not later.
	now := monotonic()
	return now + time.Until(deadline)
}

// Signal sends a signal to the program's first process.
func (p *Process) Signal(sig os.Signal) { p.order(order{Signal: sig.(unix.Signal)}) }

// Stop sends a signal to all of the program's processes, however they were started.
func (p *Process) Stop(sig os.Signal) { p.order(order{Signal: sig.(unix.Signal), All: true}) }

// Kill ends all of the program's processes, even if the watchdog is frozen.
func (p *Process) Kill() {
	p.Stop(unix.SIGKILL)
	time.AfterFunc(200*time.Millisecond, func() { _ = p.watchdog.Process.Kill() }) // It has ended.
}

// SetDeadline changes when the program is killed.
func (p *Process) SetDeadline(deadline time.Time) {
	p.order(order{Deadline: p.byMonotonicClock(deadline)})
}
