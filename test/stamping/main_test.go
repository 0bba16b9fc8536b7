// Package stamping tests the Ring API, admission, provisioning and the backfill on a real API server.
package stamping

import (
	"context"
	"strconv"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

var (
	cluster *testbed.Cluster
	// Only tests that do not run in parallel may replace the server.
	server *testbed.Server
)

func TestMain(m *testing.M) {
	testbed.Main(m, testbed.Options{CRDs: []string{"testdata/crds.yaml"}},
		func(ctx context.Context, c *testbed.Cluster) (err error) {
			cluster = c
			server, err = c.StartServer(ctx)
			return err
		})
}

const appRing = `
resources:
- {group: apps, resource: deployments, finalizer: {}, recordCreator: true}
- resource: configmaps
  owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}]
`

// scope is a test bed's scope with the names of its Ring's stamps.
type scope struct {
	*testbed.Scope
	t                           *testing.T
	partition, owner, finalizer string
}

func newScope(t *testing.T) scope {
	s := cluster.NewScope(t)
	return scope{s, t, v1alpha1.PartitionLabel(s.Name), v1alpha1.OwnerLabel(s.Name), v1alpha1.ObjectFinalizer(s.Name)}
}

func parallelScope(t *testing.T) scope {
	t.Parallel()
	return newScope(t)
}

func partitionOf(key string) string { return strconv.Itoa(v1alpha1.PartitionOf(key, 360)) }

func (s scope) deploymentPartition(name string) string {
	return partitionOf("apps/Deployment/" + s.Name + "/" + name)
}

// as returns the client of a user who may do anything.
func (s scope) as(name string) client.Client { return s.ClientOf(s.User(name, "system:masters")) }

// admissions counts the requests of one operation that have reached the Ring's webhook.
func (s scope) admissions(operation string) int {
	return s.Metric(server, "signet_admission_requests_total", `operation="`+operation+`"`)
}

func parse(t *testing.T, manifest string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	testbed.Must(t, yaml.Unmarshal([]byte(manifest), obj))
	return obj
}
