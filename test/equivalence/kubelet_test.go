package equivalence_test

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// runKubelet stands in for the kubelet: Pods start, finish and stop at once. There is no scheduler,
// so the manifests name a node, without which a mounted claim is not protected.
func runKubelet(ctx context.Context) {
	// Writing once for each version of a Pod keeps a lagging cache from adding to the count of writes.
	handled := map[types.UID]string{}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var pods corev1.PodList
		if cached.List(ctx, &pods) != nil {
			return
		}
		for i := range pods.Items {
			pod := &pods.Items[i]
			if handled[pod.UID] != pod.ResourceVersion && syncPod(ctx, pod) {
				handled[pod.UID] = pod.ResourceVersion
			}
		}
	}, 20*time.Millisecond)
}

// syncPod reports whether this version of the Pod needs nothing more.
func syncPod(ctx context.Context, pod *corev1.Pod) bool {
	var err error
	switch {
	case pod.DeletionTimestamp != nil:
		if *pod.DeletionGracePeriodSeconds > 0 {
			err = cluster.Client.Delete(ctx, pod.DeepCopy(), client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
		}
	case pod.Status.Phase == corev1.PodPending:
		if !deploymentsObserved(ctx, pod.Namespace) {
			return false
		}
		err = cluster.Client.Status().Update(ctx, started(pod))
	}
	return client.IgnoreNotFound(err) == nil || apierrors.IsConflict(err)
}

// deploymentsObserved reports whether the Deployment controller has reported on each current spec.
// A real Pod never starts before that. If one did, the order of a Deployment's conditions would
// depend on whether its controller ever saw the Pod missing.
func deploymentsObserved(ctx context.Context, namespace string) bool {
	var list appsv1.DeploymentList
	return cached.List(ctx, &list, client.InNamespace(namespace)) == nil &&
		!slices.ContainsFunc(list.Items, func(d appsv1.Deployment) bool {
			return d.Status.ObservedGeneration != d.Generation
		})
}

func started(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Status.Phase = finalPhase(pod)
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if pod.Status.Phase == corev1.PodRunning {
		ready.Status = corev1.ConditionTrue
	}
	// Like the kubelet, this puts its own conditions after those of others.
	pod.Status.Conditions = append(pod.Status.Conditions, ready)
	return pod
}

func finalPhase(pod *corev1.Pod) corev1.PodPhase {
	if pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		return corev1.PodRunning
	}
	return corev1.PodSucceeded
}
