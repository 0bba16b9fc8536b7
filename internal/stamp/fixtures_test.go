package stamp_test

import (
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	partitionLabel = "r.signet.dev/partition"
	drainLabel     = "r.signet.dev/drain"
	ownerLabel     = "r.signet.dev/owner"
	finalizer      = "r.signet.dev/finalizer"
)

// Apps own parts, and parts own bits. Zones are cluster-scoped.
const familyRing = `
resources:
- {group: test.example, resource: apps, finalizer: {}, recordCreator: true,
  keyExpression: "object.metadata.labels['tenant']"}
- group: test.example
  resource: parts
  owners: [{group: test.example, resource: apps, nameExpression: "object.metadata.labels['app']"}]
- group: test.example
  resource: bits
  owners: [{group: test.example, resource: parts}]
- group: test.example
  resource: zones
  owners: [{group: test.example, resource: apps, nameExpression: "object.metadata.labels['app']"}]
`

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func resolve(name schema.GroupResource, _ string) (stamp.Mapping, error) {
	if name.Resource == "missings" {
		return stamp.Mapping{}, &stamp.NotServedError{Reason: "not served"}
	}
	kind := strings.ToUpper(name.Resource[:1]) + strings.TrimSuffix(name.Resource[1:], "s")
	return stamp.Mapping{
		GroupVersionResource: name.WithVersion("v1"), Kind: kind, Namespaced: kind != "Zone" && kind != "Namespace",
	}, nil
}

func tryCompile(t failer, spec string) (*stamp.Rules, field.ErrorList) {
	t.Helper()
	ring := &v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: "r"}, Spec: v1alpha1.RingSpec{Partitions: 360}}
	if err := yaml.UnmarshalStrict([]byte(spec), &ring.Spec); err != nil {
		t.Fatalf("%v", err)
	}
	return stamp.Compile(ring, "signet-system", resolve)
}

// cluster is a Ring and the objects that it can read.
type cluster struct {
	stamp.Stamper
	t       failer
	objects map[string]*stamp.Object
	reads   int
}

func newCluster(t failer, spec string) *cluster {
	t.Helper()
	rules, problems := tryCompile(t, spec)
	if len(problems) > 0 {
		t.Fatalf("%v", problems.ToAggregate())
	}
	return &cluster{Stamper: stamp.Stamper{Rules: rules}, t: t, objects: map[string]*stamp.Object{}}
}

// object parses metadata, given as YAML.
func (c *cluster) object(resource, metadata string) *stamp.Object {
	c.t.Helper()
	obj := &stamp.Object{}
	for _, res := range c.Resources {
		if res.Resource == resource {
			obj.Resource = res
		}
	}
	if err := yaml.UnmarshalStrict([]byte(metadata), &obj.ObjectMeta); err != nil {
		c.t.Fatalf("%v", err)
	}
	if obj.Resource.Namespaced {
		obj.Namespace = "ns"
	}
	return obj
}

// store adds an object as it is. Its UID is its name, unless it has one.
func (c *cluster) store(obj *stamp.Object) *stamp.Object {
	if obj.UID == "" {
		obj.UID = types.UID(obj.Name)
	}
	c.objects[obj.Resource.Resource+"/"+obj.Name] = obj
	return obj
}

func (c *cluster) get(id stamp.ID) (*stamp.Object, error) {
	c.reads++
	return c.objects[id.Resource.Resource+"/"+id.Name], nil
}

// admit stamps a new object, and returns the warnings.
func (c *cluster) admit(obj *stamp.Object) []string {
	c.t.Helper()
	goal, err := c.Goal(obj, c.AdmissionOwners(c.get))
	if err != nil {
		c.t.Fatalf("%v", err)
	}
	m, warnings := c.OnCreate(obj, goal, "alice")
	carry(obj, m)
	return warnings
}

func (c *cluster) create(resource, metadata string) *stamp.Object {
	c.t.Helper()
	obj := c.object(resource, metadata)
	c.admit(obj)
	return c.store(obj)
}

func (c *cluster) next(obj *stamp.Object) stamp.Step {
	c.t.Helper()
	goal, err := c.Goal(obj, c.ReadOwners(c.get))
	if err != nil {
		c.t.Fatalf("%v", err)
	}
	return c.Next(obj, goal)
}

// backfill takes an object's next step.
func (c *cluster) backfill(obj *stamp.Object) stamp.Step {
	c.t.Helper()
	step := c.next(obj)
	carry(obj, step.Meta)
	return step
}

func carry(obj *stamp.Object, m stamp.Metadata) {
	obj.Labels = m.Labels
	obj.Annotations = m.Annotations
	obj.Finalizers = m.Finalizers
	obj.OwnerReferences = m.OwnerReferences
}

func partitionOf(key string) string { return strconv.Itoa(v1alpha1.PartitionOf(key, 360)) }

func owners(obj *stamp.Object) string {
	var uids []string
	for _, ref := range obj.OwnerReferences {
		uids = append(uids, string(ref.UID))
	}
	return strings.Join(uids, ",")
}

func want[T comparable](t failer, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}
