package process

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A launcher can be frozen after its program has started, and before it has told the watchdog the program's group.
func TestTheWatchdogKillsALauncherThatFreezesBeforeItNamesAGroup(t *testing.T) {
	const asLauncher = "SIGNET_TEST_FROZEN_LAUNCHER"
	if os.Getenv(asLauncher) != "" {
		runner, err := NewRunner(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		dog, err := runner.startWatchdog()
		if err != nil {
			t.Fatal(err)
		}
		dog.armForLauncher(time.Now().Add(100 * time.Millisecond))
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
		<-dog.ended
		return
	}

	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	launcher := exec.CommandContext(ctx, self, "-test.run=^"+t.Name()+"$")
	launcher.Env = append(os.Environ(), asLauncher+"=1")
	out, err := launcher.CombinedOutput()
	if launcher.ProcessState == nil || ctx.Err() != nil ||
		launcher.ProcessState.Sys().(syscall.WaitStatus).Signal() != unix.SIGKILL {
		t.Errorf("the watchdog did not kill the launcher: %v, %v\n%s", err, ctx.Err(), out)
	}
}
