package scan

import (
	"context"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
)

// links is a Source of ConfigMaps, each given as "name" or "name>owner".
type links struct {
	Source
	objects []string
}

func (l links) Each(_ context.Context, res *stamp.Resource, visit func(*stamp.Object) error) error {
	for _, link := range l.objects {
		name, owner, isOwned := strings.Cut(link, ">")
		obj := &stamp.Object{Resource: res, ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: name, UID: types.UID(name)}}
		if isOwned {
			obj.OwnerReferences = []metav1.OwnerReference{
				{APIVersion: "v1", Kind: "ConfigMap", Name: owner, UID: types.UID(owner)},
			}
		}
		if err := visit(obj); err != nil {
			return err
		}
	}
	return nil
}

func TestEachObjectOfACycleIsVisitedOnceAfterItsOwner(t *testing.T) {
	ring := &v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: "r"}, Spec: v1alpha1.RingSpec{
		Partitions: 360, Members: v1alpha1.Members{Type: v1alpha1.MembersBuiltin},
		Resources: []v1alpha1.Resource{
			{Resource: "configmaps", Owners: []v1alpha1.Owner{{Resource: "configmaps"}}, WhenUnowned: v1alpha1.UnownedRoot},
		},
	}}
	rules, problems := stamp.Compile(ring, "", func(name schema.GroupResource, _ string) (stamp.Mapping, error) {
		return stamp.Mapping{GroupVersionResource: name.WithVersion("v1"), Kind: "ConfigMap", Namespaced: true}, nil
	})
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	// A visit is given as "name:the name in its key".
	for _, c := range []struct{ name, listed, visits string }{
		{"owners first", "a b>a c>b", "a:a b:a c:a"},
		{"owners last", "c>b b>a a d", "a:a b:a c:a d:d"},
		{"a missing owner", "b>a c>b", "b: c:"},
		{"its own owner", "b>a a>a", "a:a b:a"},
		{"a cycle entered at its cut", "a>b b>c c>a", "a:a c:a b:a"},
		{"a cycle entered from below", "x>c c>a a>b b>c y>b", "a:a c:a x:a b:a y:a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var visits []string
			stamper := stamp.Stamper{Rules: rules, Shards: rules.Shards(&ring.Status)}
			err := Walk(t.Context(), stamper, links{objects: strings.Fields(c.listed)}, func(r Result) {
				visits = append(visits, r.Object.Name+":"+strings.TrimPrefix(r.Key, "/ConfigMap/n/"))
			})
			if err != nil || !slices.Equal(visits, strings.Fields(c.visits)) {
				t.Errorf("the visits are %v, %v; want %s", visits, err, c.visits)
			}
		})
	}
}
