package plugin_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/signet-k8s/signet/test/testbed"
)

// openTerminal returns the two ends of a pseudo-terminal.
func openTerminal(t *testing.T) (screen, terminal *os.File) {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	testbed.Must(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	testbed.Must(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	testbed.Must(t, err)
	return screen, terminal
}

// erased matches the text of a line that the terminal is then told to erase.
var erased = regexp.MustCompile(`[^\n]*\r\x1b\[K`)

func TestASlowListShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	const secrets = 501 // One more than a page.
	s := cluster.NewScope(t)
	const spec = "resources: [{resource: configmaps}, {resource: secrets, owners: [{resource: configmaps}]}]"
	s.StartRing(spec)
	root := configMap(s, "root")
	s.Create(root)
	awaitStamps(s, root)
	testbed.Must(t, testbed.InParallel(secrets, func(i int) error {
		return s.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: s.Meta(fmt.Sprint("secret-", i))})
	}))

	inScope := " -n " + s.Name
	for _, c := range []struct{ line, want string }{
		{"status " + s.Name + inScope, "Ring " + s.Name},
		{"check " + s.Name + inScope, "in scope"},
		{"explain cm/root" + inScope, "it is a root"},
		{"plan -f " + ringFile(t, s, spec) + inScope, "Only namespace"},
		{"suggest cm" + inScope, "kind: Ring"},
		{"cleanup --dry-run " + s.Name, "To remove:"},
	} {
		args := strings.Fields(c.line)
		t.Run(args[0], func(t *testing.T) {
			t.Parallel()
			resume, shown := make(chan struct{}), &stream{}
			screen, terminal := openTerminal(t)
			cmd := intercepted(t, cluster, func(r *http.Request) {
				if strings.HasSuffix(r.URL.Path, "/secrets") && r.URL.Query().Has("continue") {
					select {
					case <-resume:
					case <-r.Context().Done():
					}
				}
			}).command(args...)
			cmd.Stdout, cmd.Stderr = terminal, terminal
			testbed.Must(t, cmd.Start())
			testbed.Must(t, terminal.Close())
			var all bytes.Buffer
			ended := make(chan struct{})
			go func() {
				defer close(ended)
				_, _ = io.Copy(io.MultiWriter(shown, &all), screen) // Linux ends a closed terminal's output with an error.
			}()

			shown.await(t, "Reading secrets: 500 of ")
			close(resume)
			<-ended
			_ = cmd.Wait() // Other tests' Rings can change the exit status.
			left := erased.ReplaceAllString(all.String(), "")
			if strings.Contains(left, "Reading ") || !strings.Contains(left, c.want) {
				t.Errorf("want %q and no progress, but the terminal is left with:\n%q", c.want, left)
			}
		})
	}
}
