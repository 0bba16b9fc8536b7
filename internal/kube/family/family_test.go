package family_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/family"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

// An app owns parts and bits, and a part owns bits. Parts can also name their app by a label.
const spec = `
partitions: 4
resources:
- {resource: bits, owners: [{resource: parts}, {resource: apps}]}
- {resource: chips, owners: [{resource: bits}]}
- {resource: parts, owners: [{resource: apps, nameExpression: "object.metadata.labels['app']"}]}
- {resource: apps}
`

const stored = `
parts:
- {name: referring, uid: p1, ownerReferences: [{kind: parts, name: x, uid: x}, {kind: apps, name: a, uid: a1}]}
- {name: naming, uid: p2, labels: {app: a}}
- {name: of-a-namesake, uid: p3, ownerReferences: [{kind: apps, name: a, uid: a0}]}
- {name: of-another-kind, uid: p4, ownerReferences: [{kind: chips, name: a, uid: a1}]}
- {name: of-b, uid: p5, ownerReferences: [{kind: apps, name: b, uid: b1}]}
bits:
- {name: of-both, uid: t1, ownerReferences: [{kind: apps, name: a, uid: a1}, {kind: parts, name: referring, uid: p1}]}
- {name: below-naming, uid: t2, ownerReferences: [{kind: parts, name: naming, uid: p2}]}
`

// serve returns a Ring's rules, a client of a server that has the stored objects, and that server's count of lists.
func serve(t *testing.T, spec, stored string) (*stamp.Rules, *objects.Client, *atomic.Int64) {
	ring, objs := &v1alpha1.Ring{}, map[string][]metav1.ObjectMeta{}
	if err := errors.Join(yaml.UnmarshalStrict([]byte(spec), &ring.Spec),
		yaml.UnmarshalStrict([]byte(stored), &objs)); err != nil {
		t.Fatal(err)
	}
	rules, _ := stamp.Compile(ring, "", func(name schema.GroupResource, _ string) (stamp.Mapping, error) {
		return stamp.Mapping{GroupVersionResource: name.WithVersion("v1"), Kind: name.Resource}, nil
	})
	var lists atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		lists.Add(1)
		list := metav1.PartialObjectMetadataList{
			TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"},
		}
		for _, meta := range objs[path.Base(request.URL.Path)] {
			list.Items = append(list.Items, metav1.PartialObjectMetadata{ObjectMeta: meta})
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(list)
	}))
	t.Cleanup(server.Close)
	objectClient, err := objects.NewClient(&rest.Config{Host: server.URL, QPS: -1}, server.Client())
	if err != nil {
		t.Fatal(err)
	}
	return rules, objectClient, &lists
}

func TestList(t *testing.T) {
	rules, objectClient, lists := serve(t, spec, stored)
	for _, c := range []struct {
		name, uid           string
		byClaim             bool
		direct, descendants string
		lists               int64
	}{
		{"a", "a1", false, "referring of-both", "referring of-both", 3},
		{"a", "a1", true, "naming of-a-namesake referring of-both", "naming of-a-namesake referring below-naming of-both", 3},
		// With no bit in the family, chips are not listed.
		{"b", "b1", false, "of-b", "of-b", 2},
	} {
		lists.Store(0)
		root := &stamp.Object{
			Resource: rules.Resources[0], ObjectMeta: metav1.ObjectMeta{Name: c.name, UID: types.UID(c.uid)},
		}
		tree, err := family.Query{Rules: rules, ByClaim: c.byClaim}.List(t.Context(), objectClient, root)
		if direct, all := names(tree.Dependents(root)), names(tree.Descendants(root)); err != nil || direct != c.direct ||
			all != c.descendants || lists.Load() != c.lists {
			t.Errorf("%+v: got %q and %q in %d lists, with error %v", c, direct, all, lists.Load(), err)
		}
	}
}

func TestListInACycleOfResources(t *testing.T) {
	rules, objectClient, lists := serve(t, `
partitions: 4
resources:
- {resource: sets, owners: [{resource: pods}]}
- {resource: pods, owners: [{resource: sets}]}
- {resource: chips, owners: [{resource: pods}]}
`, `
sets:
- {name: top, uid: s1, ownerReferences: [{kind: pods, name: a-worker, uid: p2}]}
- {name: inner, uid: s2, ownerReferences: [{kind: pods, name: leader, uid: p1}]}
pods:
- {name: a-worker, uid: p2, ownerReferences: [{kind: sets, name: inner, uid: s2}]}
- {name: leader, uid: p1, ownerReferences: [{kind: sets, name: top, uid: s1}]}
- {name: stranger, uid: p3, ownerReferences: [{kind: sets, name: other, uid: s3}]}
chips:
- {name: chip, uid: c1, ownerReferences: [{kind: pods, name: a-worker, uid: p2}]}
`)
	for _, byClaim := range []bool{false, true} {
		lists.Store(0)
		root := &stamp.Object{Resource: rules.Resources[0], ObjectMeta: metav1.ObjectMeta{Name: "top", UID: "s1"}}
		tree, err := family.Query{Rules: rules, ByClaim: byClaim}.List(t.Context(), objectClient, root)
		if all := names(tree.Descendants(root)); err != nil || all != "leader inner a-worker chip" || lists.Load() != 3 {
			t.Errorf("by claim %t: got %q in %d lists, with error %v", byClaim, all, lists.Load(), err)
		}
	}
}

func names(objs []*stamp.Object) string {
	var names []string
	for _, obj := range objs {
		names = append(names, obj.Name)
	}
	return strings.Join(names, " ")
}
