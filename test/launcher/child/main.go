//go:build linux

// Command child stands in for a controller: child DIR NAME METRICS-ADDRESS SELECTOR.
//
// It locks a file for each partition in its selector, so the kernel tells whether two children ever have the same one.
// It appends what happens to DIR/journal, and the files DIR/NAME.* say how it behaves.
package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

var dir, name string

// locks are kept, because a file that is garbage gets closed.
var locks []*os.File

func main() {
	dir, name = os.Args[1], os.Args[2]
	address, selector := os.Args[3], os.Args[4]
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	lock(selector)
	if told("crash") {
		note("crash", "")
		os.Exit(3)
	}
	if told("fork") {
		fork("member", false)
	}
	if told("daemonize") {
		fork("daemon", true)
	}
	if told("orphan") {
		awaitOrphan()
	}
	if told("echo") {
		_, _ = io.Copy(io.MultiWriter(os.Stdout, os.Stderr), os.Stdin)
		return
	}
	go func() { log.Fatal(http.ListenAndServe(address, http.HandlerFunc(metrics))) }()
	note("pid", os.Getpid())
	note("start", selector)
	if told("flood") {
		go func() { _, _ = io.Copy(os.Stderr, rand.Reader) }()
	}
	for sig := range signals {
		note("signal", sig)
		if sig != syscall.SIGHUP {
			break
		}
	}
	for told("linger") {
		time.Sleep(10 * time.Millisecond)
	}
	if told("fail-to-stop") {
		os.Exit(7)
	}
}

func lock(selector string) {
	_, list, _ := strings.Cut(selector, "(")
	list, _, _ = strings.Cut(list, ")")
	for partition := range strings.SplitSeq(list, ",") {
		file, err := os.Create(filepath.Join(dir, "partition-"+partition))
		if err != nil {
			log.Fatal(err)
		}
		locks = append(locks, file)
		if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
			note("overlap", partition)
		}
	}
}

// fork leaves a process that shares the locks, in the child's process group or outside it.
func fork(event string, newSession bool) {
	cmd := exec.Command("sleep", "600")
	cmd.ExtraFiles, cmd.SysProcAttr = locks, &syscall.SysProcAttr{Setsid: newSession}
	if err := cmd.Start(); err != nil {
		log.Fatal(err)
	}
	note(event, cmd.Process.Pid)
}

// awaitOrphan makes an orphan that soon ends, and waits until it is no zombie either.
func awaitOrphan() {
	pid, err := exec.Command("sh", "-c", "sleep 0.1 & printf $!").Output()
	if err != nil {
		log.Fatal(err)
	}
	for ; err == nil; _, err = os.Stat("/proc/" + string(pid)) {
		time.Sleep(10 * time.Millisecond)
	}
	note("reaped", string(pid))
}

var started = time.Now()

// metrics shows one of two workers as busy half of the time.
func metrics(w http.ResponseWriter, _ *http.Request) {
	for told("hang") {
		time.Sleep(10 * time.Millisecond)
	}
	active, age := 0, time.Since(started).Seconds()
	if told("busy") {
		active = 1
		note("seen-busy", "")
	}
	if told("verbose") {
		for i := range 200_000 {
			fmt.Fprintf(w, "reconcile_duration_seconds_bucket{kind=\"ConfigMap\",name=\"object-%d\",le=\"1\"} 1\n", i)
		}
		note("seen-verbose", "")
	}
	fmt.Fprintf(w, `controller_runtime_active_workers{controller="c"} %d
controller_runtime_max_concurrent_reconciles{controller="c"} 2
controller_runtime_reconcile_time_seconds_sum{controller="c"} %f
controller_runtime_reconcile_time_seconds_count{controller="c"} %.0f
`, active, age/2, age*10)
}

func told(behaviour string) bool {
	_, err := os.Stat(filepath.Join(dir, name+"."+behaviour))
	return err == nil
}

func note[T any](event string, detail T) {
	journal, err := os.OpenFile(filepath.Join(dir, "journal"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		log.Fatal(err)
	}
	defer journal.Close()
	fmt.Fprintln(journal, name, event, detail)
}
