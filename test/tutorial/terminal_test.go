package tutorial

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

// terminal is a shell at the root of the checkout. Its variables and background jobs last from command to command.
type terminal struct {
	input  io.Writer
	output *bufio.Scanner
}

// openTerminal starts a shell. All that runs in it gets SIGTERM when ctx or the test ends.
func openTerminal(ctx context.Context, t *testing.T) *terminal {
	t.Helper()
	ctx, cancel := context.WithCancel(ctx)
	t.Cleanup(cancel)
	shell := exec.CommandContext(ctx, "bash", "-o", "pipefail")
	shell.Dir = testbed.Path(".")
	// The flags of an outer make, such as `make test`, must not reach the page's.
	shell.Env = append(os.Environ(), "MAKEFLAGS=", "MAKELEVEL=", "KUBECACHEDIR="+t.TempDir())
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGTERM) }
	input, err := shell.StdinPipe()
	testbed.Must(t, err)
	output, err := shell.StdoutPipe()
	testbed.Must(t, err)
	shell.Stderr = shell.Stdout
	testbed.Must(t, shell.Start())
	t.Cleanup(func() {
		cancel()
		// `make up` outlives the shell, and has the output open until it has stopped its control plane.
		_, _ = io.Copy(io.Discard, output)
		_ = shell.Wait()
	})
	return &terminal{input: input, output: bufio.NewScanner(output)}
}

// exitMarker begins the line that follows a command's output. The rest of that line is the exit status.
const exitMarker = "The command exited with "

// enter types a command. Its jobs are disowned, or the shell would report their deaths in a later command's output.
func (term *terminal) enter(command string) error {
	_, err := fmt.Fprintf(term.input, "{ %s\n} </dev/null; printf '\\n%s%%d\\n' $?; disown -a\n", command, exitMarker)
	return err
}

// readUntil returns the output of the command that was entered, up to its end or to the first line for which last is
// true. An exit status other than 0 is an error.
func (term *terminal) readUntil(last func(line string) bool) (string, error) {
	var output strings.Builder
	for term.output.Scan() {
		line := term.output.Text()
		if line == exitMarker+"0" {
			return output.String(), nil
		}
		output.WriteString(line + "\n")
		if strings.HasPrefix(line, exitMarker) {
			return "", fmt.Errorf("it failed:\n%s", &output)
		}
		if last(line) {
			return output.String(), nil
		}
	}
	return "", fmt.Errorf("the shell ended:\n%s", &output)
}

// run enters a command, and returns its output once it has ended.
func (term *terminal) run(command string) (string, error) {
	if err := term.enter(command); err != nil {
		return "", err
	}
	return term.readUntil(func(string) bool { return false })
}
