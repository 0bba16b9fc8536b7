package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/signet-k8s/signet/test/testbed"
)

// stage runs the demo's steps, and skips the rest after one has failed.
type stage struct {
	ctx     context.Context
	cluster *testbed.Cluster
	err     error
}

func (s *stage) heading(text string) {
	if s.err == nil {
		fmt.Printf("\n== %s\n", text)
	}
}

func (s *stage) do(step func() error) {
	if s.err == nil {
		s.err = step()
	}
}

func (s *stage) await(check func() error) {
	s.do(func() error { return testbed.Wait(s.ctx, check) })
}

// kubectl prints a command and its output. Paths under examples/ and test/ are in the checkout.
func (s *stage) kubectl(args ...string) {
	s.do(func() error {
		shown := make([]string, len(args))
		for i, arg := range args {
			shown[i] = arg
			if strings.ContainsAny(arg, ` *?"{\`) {
				shown[i] = "'" + arg + "'"
			}
			if strings.HasPrefix(arg, "examples/") || strings.HasPrefix(arg, "test/") {
				args[i] = testbed.Path(arg)
			}
		}
		fmt.Println("$ kubectl", strings.Join(shown, " "))
		out, err := s.cluster.Kubectl(s.ctx, "", args...)
		if err == nil {
			fmt.Println(strings.TrimRight(out, "\n"))
		}
		return err
	})
}

// awaitOutput repeats a kubectl command, without showing it, until its output contains text.
func (s *stage) awaitOutput(text string, args ...string) {
	s.await(func() error {
		out, err := s.cluster.Kubectl(s.ctx, "", args...)
		if err == nil && !strings.Contains(out, text) {
			err = fmt.Errorf("kubectl %s does not print %q:\n%s", strings.Join(args, " "), text, out)
		}
		return err
	})
}
