package stamp

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// DeletionBegan returns when the deletion of an object, which must be under way, was asked for. A Pod's
// timestamp is the end of its grace period. It rounds up, because the timestamp is cut to whole seconds.
func DeletionBegan(obj *metav1.ObjectMeta) time.Time {
	return obj.DeletionTimestamp.Add(time.Duration(1-ptr.Deref(obj.DeletionGracePeriodSeconds, 0)) * time.Second)
}

// DeletionDeadline returns when a Builtin member stops waiting for the dependents of an object that
// is being deleted.
func (r *Resource) DeletionDeadline(obj *metav1.ObjectMeta) time.Time {
	return DeletionBegan(obj).Add(cmp.Or(r.FinalizerTimeout, v1alpha1.DefaultFinalizerTimeout))
}
