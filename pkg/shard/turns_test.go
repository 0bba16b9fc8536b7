package shard

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

func TestWhichResourcesHaveKeysForTenants(t *testing.T) {
	spec := &v1alpha1.RingSpec{Resources: []v1alpha1.Resource{
		{Resource: "keyed", KeyExpression: "'a'"},
		{Resource: "child", Owners: []v1alpha1.Owner{{Resource: "keyed"}}},
		{Resource: "grandchild", Owners: []v1alpha1.Owner{{Resource: "child"}}},
		{Resource: "plain"},
		{Resource: "cycle", Owners: []v1alpha1.Owner{{Resource: "cycle"}, {Resource: "plain"}}},
	}}
	for name, want := range map[string]bool{"keyed": true, "grandchild": true, "plain": false, "cycle": false, "": false} {
		if got := hasKeys(spec, schema.GroupResource{Resource: name}); got != want {
			t.Errorf("%q: got %t", name, got)
		}
	}
}
