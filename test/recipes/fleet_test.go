//go:build recipes

package recipes_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
	"github.com/signet-k8s/signet/test/testbed/replicas"
)

// fleet has the processes of a recipe's Deployments.
type fleet struct {
	shards *replicas.Set
	// pool has the members of the Ring's pool, if it has one.
	pool *replicas.Set
	// unsharded has those that run with no launcher.
	unsharded *replicas.Set
	// shardArgs are the sharded controller's arguments.
	shardArgs []string
}

// startFleet starts one replica of each Deployment but the sharded one.
func (s *site) startFleet(deployments []*appsv1.Deployment) *fleet {
	s.t.Helper()
	newSet := func(d *appsv1.Deployment) *replicas.Set {
		set := replicas.New(s.t, s.Cluster, replicas.Options{
			Deployment: d, Ring: s.name, Args: s.listeners,
			Programs: map[string]string{s.entrypoint: filepath.Join(s.programsDir, s.program)},
		})
		s.t.Cleanup(func() { s.logIfFailed(set) })
		return set
	}
	sharded := deployments[slices.IndexFunc(deployments, func(d *appsv1.Deployment) bool { return d.Name == s.name })]
	// The copies have the sharded Deployment's account, variables and ports.
	copied := sharded.DeepCopy()
	copied.Name = "unsharded"
	f := &fleet{shards: newSet(sharded), unsharded: newSet(copied)}
	f.shardArgs = sharded.Spec.Template.Spec.Containers[0].Args
	for _, d := range deployments {
		switch pod := d.Spec.Template.Spec; {
		case d == sharded:
		case len(pod.InitContainers) > 0:
			f.pool = newSet(d)
			f.pool.ScaleTo(1)
		default:
			f.unsharded.StartContainer(s.stockCommand(pod.Containers[0].Args)...)
		}
	}
	return f
}

// stockCommand stands for the image's entrypoint in a Pod, where it would find the in-cluster configuration.
func (s *site) stockCommand(args []string) []string {
	if s.needsKubeconfigFlag {
		return append([]string{"sh", "-c", `exec "$0" "$@" --kubeconfig="$KUBECONFIG"`, s.entrypoint}, args...)
	}
	return append([]string{s.entrypoint}, args...)
}

func (s *site) logIfFailed(set *replicas.Set) {
	if !s.t.Failed() {
		return
	}
	for _, r := range set.Started() {
		lines := strings.Split(r.Log(), "\n")
		s.t.Logf("the end of the log of %s:\n%s", r.Name, strings.Join(lines[max(0, len(lines)-20):], "\n"))
	}
}

// scaleTo waits until that many replicas have their shares.
func (s *site) scaleTo(n int) {
	s.t.Helper()
	s.shards.ScaleTo(n)
	s.await(s.checkSettled)
}

// checkSettled is Set.CheckSettled for a Ring that may have a pool.
func (s *site) checkSettled() error {
	if s.pool == nil {
		return s.shards.CheckSettled()
	}
	ring := s.ring()
	if !meta.IsStatusConditionTrue(ring.Status.Conditions, v1alpha1.ConditionAssigned) {
		return fmt.Errorf("not every partition is served: %+v", ring.Status)
	}
	ring.Status.Members = slices.DeleteFunc(ring.Status.Members, func(m v1alpha1.MemberStatus) bool {
		return slices.ContainsFunc(s.pool.Started(), func(r *replicas.Replica) bool {
			return strings.Contains(m.Name, r.Name)
		})
	})
	return testbed.SharedEvenly(ring, len(s.shards.Running()))
}

var startsMetric = regexp.MustCompile(`(?m)^signet_launcher_child_starts_total\S* (\d+)$`)

// starts counts the children that a replica has started.
func (s *site) starts(r *replicas.Replica) int {
	s.t.Helper()
	metrics, err := r.Get("launcher", "/metrics")
	testbed.Must(s.t, err)
	match := startsMetric.FindStringSubmatch(metrics)
	if match == nil {
		s.t.Fatalf("%s does not count its children:\n%s", r.Name, metrics)
	}
	count, err := strconv.Atoi(match[1])
	testbed.Must(s.t, err)
	return count
}
