package stamp

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

const helmHook = "helm.sh/hook"

// finalizerOf returns the finalizer that an object should have; empty for none. A Helm hook does not get
// Signet's: Helm deletes a hook's last run and applies the next without waiting, which fails if that is held.
func (r *Rules) finalizerOf(obj *Object) string {
	if _, isHook := obj.Annotations[helmHook]; isHook && obj.Resource.Finalizer == r.ownFinalizer {
		return ""
	}
	return obj.Resource.Finalizer
}

// setFinalizer adds the resource's finalizer if add is set, and removes Signet's own if unwanted.
// An operator's finalizer is never removed.
func (r *Rules) setFinalizer(m *Metadata, want string, add bool) {
	if want != r.ownFinalizer {
		m.Finalizers = slices.DeleteFunc(m.Finalizers, func(name string) bool { return name == r.ownFinalizer })
	}
	if add && want != "" && !slices.Contains(m.Finalizers, want) {
		m.Finalizers = append(m.Finalizers, want)
	}
}

// restoreFinalizer keeps an update from adding Signet's finalizer, or removing the one that the Ring stamps.
func (r *Rules) restoreFinalizer(old *Object, m *Metadata) {
	if !slices.Contains(old.Finalizers, r.ownFinalizer) {
		r.setFinalizer(m, "", false)
	}
	// An operator's finalizer on an object outside the Ring is not Signet's to restore.
	if want := old.Resource.Finalizer; r.HasStamps(old) && slices.Contains(old.Finalizers, want) {
		r.setFinalizer(m, want, true)
	}
}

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
