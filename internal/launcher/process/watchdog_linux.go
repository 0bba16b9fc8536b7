package process

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// self is this program, even if its file has been replaced since.
	self = "/proc/self/exe"
	// watchdogName is the first argument by which this program knows that it is a watchdog.
	watchdogName = "signet-watchdog"
	// A watchdog reads its orders from one file, and writes the program's Exit to the next.
	ordersFile, exitFile = 3, 4
	// wrapperPatience is how long a program that is asked to stop has to stop the rest of its session.
	wrapperPatience = 10 * time.Second
	// killInterval spaces the rounds of killing, since a process may fork during one.
	killInterval = 5 * time.Millisecond
)

// A watchdog never reaches main. This package imports little, so it is initialised before Kubernetes' packages,
// which would take several times the memory that a watchdog needs. It also stays on the first thread, which Pdeathsig
// needs.
func init() {
	if len(os.Args) != 1 || os.Args[0] != watchdogName {
		return
	}
	// A service manager sends these to every process. Ignoring them would make the program ignore them too.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	unix.CloseOnExec(ordersFile)
	unix.CloseOnExec(exitFile)
	exit := runWatchdog(json.NewDecoder(os.NewFile(ordersFile, "orders")))
	_ = json.NewEncoder(os.NewFile(exitFile, "exit")).Encode(exit) // The launcher has died.
	os.Exit(0)
}

// order has a Command only if it is the first.
type order struct {
	Command Command
	// Deadline, if set, is when to kill. It is by CLOCK_MONOTONIC, which both processes share.
	Deadline time.Duration
	// Signal, if set, is for the program, or with All for each of its processes.
	Signal unix.Signal
	All    bool
}

func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It fails only for an unknown clock.
	return time.Duration(now.Nano())
}

// runWatchdog returns once nothing of the program is left.
func runWatchdog(input *json.Decoder) Exit {
	var first order
	if err := errors.Join(input.Decode(&first), unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)); err != nil {
		return Exit{Code: 1, StartError: err.Error()}
	}
	if first.Deadline <= monotonic() {
		return killed
	}
	cmd := exec.Command(first.Command.Args[0], first.Command.Args[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = first.Command.Env, os.Stdin, os.Stdout, os.Stderr
	// In a mere process group of its own, the program would be stopped when it reads from a terminal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: unix.SIGKILL}
	if err := cmd.Start(); err != nil {
		return Exit{Code: 1, StartError: err.Error()}
	}
	return supervise(cmd.Process, first.Deadline, readOrders(input))
}

func readOrders(input *json.Decoder) <-chan order {
	orders := make(chan order)
	go func() {
		for {
			var next order
			if input.Decode(&next) != nil {
				orders <- order{Signal: unix.SIGKILL, All: true} // The launcher has died.
				return
			}
			orders <- next
		}
	}()
	return orders
}

func supervise(program *os.Process, deadline time.Duration, orders <-chan order) (exit Exit) {
	exits, gone := reap(program.Pid)
	kill := time.NewTimer(deadline - monotonic())
	var stop unix.Signal
	var stopOthers <-chan time.Time
	killing := false
	for {
		select {
		case o := <-orders:
			switch {
			case killing:
			case o.Signal == unix.SIGKILL:
				killing = true
				kill.Reset(0)
			case o.Signal == 0:
				kill.Reset(o.Deadline - monotonic())
			case o.All:
				// A wrapper passes the signal on within its session, and a second one would cut the controller short.
				stop, stopOthers = o.Signal, time.After(wrapperPatience)
				signalDescendants(stop, func(pid int) bool { return pid == program.Pid || !inSession(pid, program.Pid) })
			default:
				_ = program.Signal(o.Signal) // It has ended.
			}
		case exit = <-exits:
			// What a program leaves behind goes at once, as at the end of a container, unless it was asked to stop too.
			if stop == 0 {
				killing = true
				kill.Reset(0)
			} else if stopOthers != nil {
				stopOthers = time.After(0)
			}
		case <-stopOthers:
			stopOthers = nil
			signalDescendants(stop, func(pid int) bool { return pid != program.Pid && inSession(pid, program.Pid) })
		case <-kill.C:
			killing = true
			signalDescendants(unix.SIGKILL, func(int) bool { return true })
			kill.Reset(killInterval)
		case <-gone:
			return exit
		}
	}
}

var killed = Exit{Code: 128 + int(unix.SIGKILL), Signal: "SIGKILL"}

// reap gives the program's Exit, and then closes gone once this process has no descendant.
func reap(program int) (_ <-chan Exit, gone <-chan struct{}) {
	exits, done := make(chan Exit), make(chan struct{})
	go func() {
		defer close(done)
		for {
			var status unix.WaitStatus
			pid, err := unix.Wait4(-1, &status, 0, nil)
			switch {
			case errors.Is(err, unix.ECHILD):
				return
			case pid != program:
			case status.Signaled():
				exits <- Exit{Code: 128 + int(status.Signal()), Signal: unix.SignalName(status.Signal())}
			default:
				exits <- Exit{Code: status.ExitStatus()}
			}
		}
	}()
	return exits, done
}

func inSession(pid, session int) bool {
	found, _ := unix.Getsid(pid) // One that has ended is in none.
	return found == session
}

func signalDescendants(sig unix.Signal, chosen func(pid int) bool) {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc") // The launcher has checked that it can be read.
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			parent := parentOf(pid)
			children[parent] = append(children[parent], pid)
		}
	}
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		if chosen(queue[0]) {
			_ = unix.Kill(queue[0], sig) // It has ended.
		}
		queue = append(queue, children[queue[0]]...)
		delete(children, queue[0])
	}
}

// parentOf returns 0 for a process that has gone.
func parentOf(pid int) (parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	var state string
	_, _ = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent)
	return parent
}
