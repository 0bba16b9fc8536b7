package cascade

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/stamp"
)

func TestWhichDependentsOnlyHaveToGo(t *testing.T) {
	nested := &stamp.Resource{}
	nested.Owners = []*stamp.Resource{nested}
	tree := newDeletionTree(&stamp.Object{Resource: nested, ObjectMeta: metav1.ObjectMeta{UID: "root"}}, "ours")
	add := func(uid, owner types.UID, deleted *metav1.Time, finalizers ...string) *node {
		return tree.add(&stamp.Object{Resource: nested, ObjectMeta: metav1.ObjectMeta{
			UID: uid, OwnerReferences: []metav1.OwnerReference{{UID: owner}}, DeletionTimestamp: deleted,
			Finalizers: finalizers,
		}}, false)
	}
	now := new(metav1.Now())
	for _, c := range []struct {
		*node
		want bool
	}{
		{add("deleted", "root", now, "theirs"), true},
		{add("live", "root", nil), false},
		{add("claim", "root", now, "theirs", inUseFinalizers[0]), false},
		{add("parent", "root", now, metav1.FinalizerDeleteDependents), false},
		{add("grandchild", "parent", now, "theirs"), false},
	} {
		if got := tree.onlyHasToGo(c.node); got != c.want {
			t.Errorf("%s: got %t", c.UID, got)
		}
	}
}
