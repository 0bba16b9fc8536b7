//go:build recipes

package recipes_test

import (
	"time"

	"github.com/signet-k8s/signet/test/testbed"
)

// churn adds, stops and kills replicas under a stream of edits. It begins with one replica.
func (s *site) churn(h *history, subjects []*subject) {
	s.t.Helper()
	stopEdits := s.startEdits(subjects)
	s.awaitRound(subjects)

	first := s.shards.Running()[0]
	s.scaleTo(4)
	settled := time.Now()
	s.awaitRound(subjects)
	s.checkWriters(settled)
	testbed.Equal(s.t, "whether the child that lost partitions went on running", s.starts(first) == 1, s.forgets)

	survivors := s.shards.Running()[:2]
	starts := []int{s.starts(survivors[0]), s.starts(survivors[1])}
	s.scaleTo(3)
	s.awaitRound(subjects)
	s.shards.Kill(s.shards.Running()[2])
	s.await(s.checkSettled)
	settled = time.Now()
	s.awaitRound(subjects)
	s.checkWriters(settled)
	for i, r := range survivors {
		testbed.Equal(s.t, "the restarts of a child that only gained", s.starts(r)-starts[i], 0)
	}

	stopEdits()
	s.awaitDone(subjects)
	testbed.Eventually(s.t, func() error { return h.check(subjects) })
	s.checkRequests()
	plugin, err := testbed.Build(s.t.Context(), "./cmd/kubectl-signet")
	testbed.Must(s.t, err)
	s.t.Logf("kubectl signet check:\n%s", output(s.t, plugin, "check", "--kubeconfig", s.Kubeconfig))
}
