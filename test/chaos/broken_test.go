//go:build chaos

package chaos

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/signet-k8s/signet/internal/testbed"
	"github.com/signet-k8s/signet/test/chaos/checker"
)

// sabotage replaces a piece of one source file, for one build. The product has no switch for it.
type sabotage struct{ file, sound, broken string }

// TestBrokenBuilds shows that the run and the checker together catch real bugs.
func TestBrokenBuilds(t *testing.T) {
	for _, c := range []struct {
		name     string
		sabotage sabotage
		fault    string
		breaks   checker.Rule
	}{
		{
			"grants before the holder lets go",
			sabotage{"internal/assign/plan.go", "occupied = occupied.Union(row.Releasing)", ""},
			"terminate a member", checker.OneWorker,
		},
		{
			"writes without a Lease",
			sabotage{"pkg/shard/client.go", "!m.gate.mayWrite(request.Context())", "false"},
			"pause a member", checker.Fenced,
		},
		{
			"fails closed",
			sabotage{"internal/webhook/configuration.go", "FailurePolicyType(ring.Spec.FailurePolicy)", `FailurePolicyType("Fail")`},
			"kill all servers", checker.NeverRefused,
		},
		{
			"deletes a dependent that has another owner",
			sabotage{"internal/reconcile/builtin/purge.go", "case kept || fate != goes:", "case kept:"},
			"delay a member", checker.Kept,
		},
		{
			"releases without finalizing",
			sabotage{"pkg/lifecycle/reconciler.go", "return r.actuator.Delete(ctx, obj)", "return DeleteResult{Release: true}, nil"},
			"delay a member", checker.Finalized,
		},
		{
			"never answers a drain",
			sabotage{"pkg/shard/drain.go", "d.answerAll(ctx)\n", "\n"},
			"edit a Ring", checker.Stamped,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			faults := slices.DeleteFunc(slices.Clone(allFaults), func(f fault) bool { return f.name != c.fault })
			verdict, _ := run(t, build(t, &c.sabotage), plan{seed: *seedFlag, count: 8, faults: faults, gap: 5 * time.Second, patience: time.Minute})
			if t.Log(verdict); !verdict.Breaks(c.breaks) {
				t.Errorf("the checker did not find that %q was broken", c.breaks)
			}
		})
	}
}

// build compiles the server and the member, without the race detector: it would slow them past their leases.
func build(t *testing.T, s *sabotage) binaries {
	dir := t.TempDir()
	args := []string{"build", "-tags=chaos", "-ldflags=-w", "-o", dir}
	if s != nil {
		args = append(args, "-overlay="+s.overlay(t, dir))
	}
	cmd := exec.CommandContext(t.Context(), "go", append(args, "./cmd/server", "./test/chaos/member")...)
	cmd.Dir = testbed.Path(".")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return binaries{server: filepath.Join(dir, "server"), member: filepath.Join(dir, "member")}
}

func (s *sabotage) overlay(t *testing.T, dir string) string {
	original, replacement, overlay := testbed.Path(s.file), filepath.Join(dir, "broken.go"), filepath.Join(dir, "overlay.json")
	source, err := os.ReadFile(original)
	testbed.Must(t, err)
	if n := strings.Count(string(source), s.sound); n != 1 {
		t.Fatalf("%s has %q %d times, not once: bring this sabotage up to date", s.file, s.sound, n)
	}
	testbed.Must(t, os.WriteFile(replacement, []byte(strings.Replace(string(source), s.sound, s.broken, 1)), 0o600))
	content, err := json.Marshal(map[string]map[string]string{"Replace": {original: replacement}})
	testbed.Must(t, err)
	testbed.Must(t, os.WriteFile(overlay, content, 0o600))
	return overlay
}
