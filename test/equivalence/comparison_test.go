package equivalence_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// comparison is a test's namespaces: first one with no Ring, then one under each Ring.
type comparison struct {
	t          *testing.T
	namespaces []namespace
	// reported holds the subjects that have failed the test. Later steps pass over them, so that one
	// run shows every difference, each once.
	reported map[string]bool
}

// compare runs a scenario as a parallel test, under the Rings that list every kind.
func compare(t *testing.T, scenario func(*comparison)) {
	t.Helper()
	compareUnder(t, fullRings, scenario)
}

func compareUnder(t *testing.T, rings []string, scenario func(*comparison)) {
	t.Helper()
	t.Parallel()
	c := &comparison{t: t, namespaces: []namespace{newNamespace(t, "")}, reported: map[string]bool{}}
	for _, ring := range rings {
		c.namespaces = append(c.namespaces, newNamespace(t, ring))
	}
	scenario(c)
	c.rest()
	c.expectFewWrites()
}

// stampCheck returns what a Ring has yet to do in a namespace.
type stampCheck func(s state, ring string) []finding

// awaitAlike waits until the work of a step is done in every namespace, with the same outcome.
func (c *comparison) awaitAlike(step string, checks ...stampCheck) {
	c.t.Helper()
	checks = append(checks, state.unstamped)
	var found []finding
	err := testbed.Wait(c.t.Context(), func() error {
		// The cache may still show what was there before the step, so the API server has the last word.
		for _, from := range []client.Reader{cached, cluster.Client} {
			found = c.pending(c.read(from), checks)
			if len(found) > 0 {
				return errors.New("the namespaces are not alike")
			}
		}
		return nil
	})
	if err == nil {
		return
	}
	// Unfinished work hides the differences from pending.
	var lines []string
	for _, f := range append(found, c.differences(c.read(cluster.Client))...) {
		if !c.reported[f.subject] {
			c.reported[f.subject] = true
			lines = append(lines, f.subject+" "+f.detail)
		}
	}
	c.t.Errorf("after %s, %v:\n%s", step, err, strings.Join(lines, "\n"))
}

func (c *comparison) read(from client.Reader) (states []state) {
	for _, n := range c.namespaces {
		s, err := readState(c.t.Context(), from, n.name)
		testbed.Must(c.t, err)
		states = append(states, s)
	}
	return states
}

// pending returns the unfinished work or, if there is none, the differences, which cost more to find.
func (c *comparison) pending(states []state, checks []stampCheck) (found []finding) {
	for i, n := range c.namespaces {
		found = append(found, c.newFindings(n, states[i].unfinished())...)
		for _, check := range checks {
			if n.ring != "" {
				found = append(found, c.newFindings(n, check(states[i], n.ring))...)
			}
		}
	}
	if len(found) > 0 {
		return found
	}
	return c.differences(states)
}

func (c *comparison) differences(states []state) (found []finding) {
	want, err := states[0].outcome(c.namespaces[0])
	testbed.Must(c.t, err)
	for i, n := range c.namespaces[1:] {
		got, err := states[i+1].outcome(n)
		testbed.Must(c.t, err)
		found = append(found, c.newFindings(n, got.differences(want))...)
	}
	return found
}

func (c *comparison) newFindings(n namespace, all []finding) (found []finding) {
	for _, f := range all {
		f.subject = fmt.Sprintf("%s, %s", n, f.subject)
		if !c.reported[f.subject] {
			found = append(found, f)
		}
	}
	return found
}
