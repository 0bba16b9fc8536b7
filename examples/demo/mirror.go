package main

import (
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/test/testbed"
)

const (
	mirroredNamespace = "mirrored"
	mirroredObjects   = 300
)

func (s *stage) shardMirror() {
	s.heading(fmt.Sprintf("Three replicas of examples/mirror share %d ConfigMaps and their Secrets", mirroredObjects))
	s.kubectl("apply", "-f", "examples/mirror/rbac.yaml", "-f", "examples/mirror/ring.yaml")
	s.kubectl("wait", "--for=condition=Ready", "--timeout=60s", "ring/mirror")
	var replicas []*testbed.Process
	s.do(func() (err error) {
		replicas, err = s.startMirrors(3)
		return err
	})
	s.do(func() error {
		return s.cluster.Client.Create(s.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name: mirroredNamespace, Labels: map[string]string{"example.com/mirror": "true"},
		}})
	})
	s.do(func() error { return s.createConfigMaps("settings-", mirroredObjects, nil) })
	s.awaitMembers("mirror", 3)
	before := s.awaitVersions(2 * mirroredObjects)
	s.kubectl("signet", "status", "mirror")

	s.heading("kill -9 one of them")
	killed := time.Now()
	s.do(func() error {
		replicas[0].Kill()
		return nil
	})
	s.awaitMembers("mirror", 2)
	took := time.Since(killed)
	s.kubectl("signet", "status", "mirror")
	s.do(func() error {
		after, err := s.versions()
		fmt.Printf("\nThe others had its partitions after %.1fs, with a 3s Lease. Object writes: %d.\n", took.Seconds(),
			before.Difference(after).Len())
		return err
	})
}

func (s *stage) startMirrors(n int) ([]*testbed.Process, error) {
	binary, err := testbed.Build(s.ctx, "./examples/mirror")
	if err != nil {
		return nil, err
	}
	config, err := s.cluster.ServiceAccount(s.ctx, "mirror-system", "mirror")
	if err != nil {
		return nil, err
	}
	kubeconfig, err := s.cluster.WriteKubeconfig(config)
	replicas := make([]*testbed.Process, n)
	for i := 0; i < n && err == nil; i++ {
		replicas[i], err = s.cluster.Run(binary, "--kubeconfig="+kubeconfig, "--ring=mirror", "--lease-duration=3s")
	}
	return replicas, err
}

func (s *stage) createConfigMaps(prefix string, n int, labels map[string]string) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = s.cluster.Client.Create(s.ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: mirroredNamespace, Name: fmt.Sprint(prefix, i), Labels: maps.Clone(labels)},
			Data:       map[string]string{"number": fmt.Sprint(i)},
		})
	}
	return err
}

func (s *stage) awaitMembers(ring string, n int) {
	s.awaitOutput(fmt.Sprintf("members=%d assigned=True", n), "get", "ring", ring, "-o",
		`jsonpath=members={.status.memberCount} assigned={.status.conditions[?(@.type=="Assigned")].status}`)
}

// awaitVersions returns the versions once there are n objects.
func (s *stage) awaitVersions(n int) (versions sets.Set[string]) {
	s.await(func() (err error) {
		versions, err = s.versions()
		if err == nil && len(versions) != n {
			err = fmt.Errorf("%d of %d objects exist", len(versions), n)
		}
		return err
	})
	return versions
}

// versions returns the kind, name and resourceVersion of each mirrored object. Any write changes the last.
func (s *stage) versions() (sets.Set[string], error) {
	out, err := s.cluster.Kubectl(s.ctx, "", "-n", mirroredNamespace, "get", "configmaps,secrets", "-o",
		"jsonpath={range .items[*]}{.kind}/{.metadata.name}/{.metadata.resourceVersion} {end}")
	return sets.New(strings.Fields(out)...), err
}
