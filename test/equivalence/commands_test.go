package equivalence_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/signet-k8s/signet/test/testbed"
)

// command is a run of a program as the user.
type command struct {
	program string
	// args are split at spaces.
	args  string
	stdin string
	// outputVaries is set if the output has times in it, and so cannot be compared.
	outputVaries bool
}

type result struct {
	stdout, stderr string
	err            error
}

func (cmd command) String() string { return filepath.Base(cmd.program) + " " + cmd.args }

func (cmd command) run(ctx context.Context, n namespace) result {
	// A deletion that is stuck would otherwise hold kubectl for the finalizer's ten minutes.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	process := exec.CommandContext(ctx, cmd.program, append(strings.Fields(cmd.args), "--namespace="+n.name)...)
	process.Dir = testbed.Path("test/equivalence/testdata")
	process.Env = append(os.Environ(), "KUBECONFIG="+userKubeconfig,
		"KUBECACHEDIR="+filepath.Join(cluster.Dir, "kubectl-cache"),
		"KUBERC=off", "GOGC=400") // Most of a short command's time goes to collecting garbage.
	var stdout, stderr bytes.Buffer
	process.Stdin, process.Stdout, process.Stderr = strings.NewReader(cmd.stdin), &stdout, &stderr
	err := process.Run()
	return result{strings.ReplaceAll(stdout.String(), n.name, "<namespace>"), stderr.String(), errors.Join(err, ctx.Err())}
}

func kubectl(args string) command { return command{program: cluster.KubectlPath(), args: args} }

// run runs commands in every namespace, each straight after the one before. They must succeed, with
// the same output. Standard error may differ, as Signet's warnings go there.
func (c *comparison) run(commands ...command) {
	c.t.Helper()
	results := make([][]result, len(c.namespaces))
	var running sync.WaitGroup
	for i, n := range c.namespaces {
		running.Go(func() {
			for _, cmd := range commands {
				results[i] = append(results[i], cmd.run(c.t.Context(), n))
			}
		})
	}
	running.Wait()
	for i, n := range c.namespaces {
		for j, cmd := range commands {
			switch got, want := results[i][j], results[0][j]; {
			case got.err != nil:
				c.t.Fatalf("%s, %s: %v\n%s%s", n, cmd, got.err, got.stdout, got.stderr)
			case got.stdout != want.stdout && !cmd.outputVaries:
				c.t.Errorf("%s, %s printed:\n%swant:\n%s", n, cmd, got.stdout, want.stdout)
			}
		}
	}
}

// step runs commands, and compares the outcomes.
func (c *comparison) step(commands ...command) {
	c.t.Helper()
	c.run(commands...)
	c.awaitAlike(commands[len(commands)-1].String())
}

// stepDeleting is step for a command that deletes an owner. The Rings ask for its dependents to go
// too, so where there is no Ring the user deletes them.
func (c *comparison) stepDeleting(cmd command, dependents string) {
	c.t.Helper()
	c.run(cmd)
	if r := kubectl("delete --wait=false "+dependents).run(c.t.Context(), c.namespaces[0]); r.err != nil {
		c.t.Fatalf("deleting %s: %v\n%s", dependents, r.err, r.stderr)
	}
	c.awaitAlike(cmd.String())
}

// manifest is YAML for kubectl's standard input.
type manifest string

// load reads files of testdata, in order.
func (c *comparison) load(files ...string) manifest {
	c.t.Helper()
	var documents []string
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join("testdata", file))
		testbed.Must(c.t, err)
		documents = append(documents, string(content))
	}
	return manifest(strings.Join(documents, "---\n"))
}

// with returns the manifest with one text in place of another.
func (m manifest) with(from, to string) manifest {
	if !strings.Contains(string(m), from) {
		panic("the manifest lacks " + from)
	}
	return manifest(strings.ReplaceAll(string(m), from, to))
}

func (m manifest) kubectl(args string) command {
	cmd := kubectl(args + " -f -")
	cmd.stdin = string(m)
	return cmd
}
