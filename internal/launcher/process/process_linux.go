package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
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
	_ = cmd.Wait() // ProcessState has the outcome.
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.awaited, cmd.Process.Pid)
}

// Process is a running program.
type Process struct {
	// Exited gets one value, once the program and everything that descends from it have ended.
	Exited <-chan Exit

	cmd      *exec.Cmd
	watchdog *watchdog
}

// Start starts a program with this process's environment, input and output. It is killed at the deadline.
func (r *Runner) Start(command []string, deadline time.Time) (*Process, error) {
	dog, err := r.startWatchdog()
	if err != nil {
		return nil, fmt.Errorf("starting the watchdog: %w", err)
	}
	dog.armForLauncher(deadline)
	exited, started := make(chan Exit, 1), make(chan error)
	p := &Process{Exited: exited, cmd: exec.Command(command[0], command[1:]...), watchdog: dog}
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// In a mere process group of its own, the program would be stopped when it reads from a terminal.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: unix.SIGKILL}
	go func() {
		// Pdeathsig comes when the thread that started the program ends, so no other goroutine may have that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := r.start(p.cmd); err != nil {
			dog.stop()
			started <- err
			return
		}
		p.SetDeadline(deadline)
		started <- nil
		exited <- r.await(p)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// await waits for the program and then kills what it has left, as the end of a container would.
func (r *Runner) await(p *Process) Exit {
	go func() {
		<-p.watchdog.ended
		p.Signal(unix.SIGKILL) // The program must not run without a watchdog.
	}()
	r.wait(p.cmd)
	_ = unix.Kill(-p.cmd.Process.Pid, unix.SIGKILL)
	p.watchdog.stop()
	for r.reapOrphans(unix.SIGKILL) {
		time.Sleep(5 * time.Millisecond)
	}
	status := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return Exit{Code: 128 + int(status.Signal()), Signal: unix.SignalName(status.Signal())}
	}
	return Exit{Code: status.ExitStatus()}
}

// Signal sends a signal to the program, unless it has ended.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// SetDeadline changes when the program is killed.
func (p *Process) SetDeadline(deadline time.Time) { p.watchdog.arm(p.cmd.Process.Pid, deadline) }
