package main

import (
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
)

const (
	tenantObjects = 150
	// tolerance is how far above the mean the server lets a member be.
	tolerance = 1.10
)

// evenOutTenant goes on from shardMirror, with the two replicas that are left.
func (s *stage) evenOutTenant() {
	const ring = "examples/mirror/ring-by-objects.yaml"
	s.heading(fmt.Sprintf("Key by tenant, and let one tenant add %d ConfigMaps: they all go to one replica",
		tenantObjects))
	s.kubectl("patch", "ring", "mirror", "--type=json", "-p",
		`[{"op": "add", "path": "/spec/resources/0/keyExpression", "value": "object.metadata.labels.tenant"}]`)
	s.kubectl("wait", "--for=condition=Backfilled", "--timeout=60s", "ring/mirror")
	s.do(func() error { return s.createConfigMaps("acme-", tenantObjects, map[string]string{"tenant": "acme"}) })
	versions := s.awaitVersions(2 * (mirroredObjects + tenantObjects))
	var before, after float64
	s.await(func() (err error) {
		before, err = s.fullest()
		if err == nil && before <= tolerance {
			err = fmt.Errorf("the fullest replica has only %.2f times the mean, so there is nothing to even out", before)
		}
		return err
	})

	s.heading("Preview balancing by objects")
	s.kubectl("signet", "plan", "-f", ring)

	s.heading("Apply it: the tenant stays, and other partitions leave its replica")
	s.kubectl("apply", "-f", ring)
	applied := time.Now()
	s.await(func() (err error) {
		after, err = s.fullest()
		if err == nil && after > tolerance {
			err = fmt.Errorf("the fullest replica still has %.2f times the mean", after)
		}
		return err
	})
	took := time.Since(applied)
	s.kubectl("wait", "--for=condition=Balanced", "--timeout=60s", "ring/mirror")
	s.kubectl("signet", "status", "mirror")
	s.do(func() error {
		now, err := s.versions()
		if writes := versions.Difference(now).Len(); err == nil && writes > 0 {
			err = fmt.Errorf("balancing wrote %d objects", writes)
		}
		if err == nil {
			fmt.Printf("\nThe fullest replica went from %.2f to %.2f times the mean in %.1fs, and no object was written.\n",
				before, after, took.Seconds())
		}
		return err
	})
}

// fullest returns the most objects that a replica has, over the mean. It goes by the objects' labels and the table,
// not by what the replicas report, and fails during a handover.
func (s *stage) fullest() (float64, error) {
	var ring v1alpha1.Ring
	if err := s.cluster.Client.Get(s.ctx, client.ObjectKey{Name: "mirror"}, &ring); err != nil {
		return 0, err
	}
	out, err := s.cluster.Kubectl(s.ctx, "", "-n", mirroredNamespace, "get", "configmaps,secrets", "-o",
		`jsonpath={.items[*].metadata.labels.mirror\.signet\.dev/partition}`)
	if err != nil {
		return 0, err
	}
	labels, held, most := strings.Fields(out), 0, 0
	for _, row := range table.Read(&ring.Status).Rows {
		objects := 0
		for _, label := range labels {
			if p, ok := v1alpha1.ParsePartition(label); ok && row.Partitions.Has(p) {
				objects++
			}
		}
		held, most = held+objects, max(most, objects)
	}
	if held == 0 || held < len(labels) {
		return 0, fmt.Errorf("only %d of %d objects have a holder", held, len(labels))
	}
	return float64(most*len(ring.Status.Members)) / float64(held), nil
}
