package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/pkg/lifecycle"
	"github.com/signet-k8s/signet/pkg/shard"
)

var (
	ctx        = context.Background()
	mgr        ctrl.Manager
	pod        *corev1.Pod
	deployment *appsv1.Deployment
)

// folders keeps a folder for each ConfigMap.
type folders struct{ root string }

func (f folders) Reconcile(_ context.Context, obj *corev1.ConfigMap) (lifecycle.Result, error) {
	return lifecycle.Result{}, os.MkdirAll(filepath.Join(f.root, string(obj.UID)), 0o700)
}

func (f folders) Delete(_ context.Context, obj *corev1.ConfigMap) (lifecycle.DeleteResult, error) {
	return lifecycle.DeleteResult{Release: true}, os.RemoveAll(filepath.Join(f.root, string(obj.UID)))
}

func ExampleNew() {
	r, err := lifecycle.New(mgr, &corev1.ConfigMap{}, folders{root: "/mnt/shared"}, lifecycle.Options[*corev1.ConfigMap]{
		Finalizer:  "example.com/folder",
		SyncPeriod: time.Hour,
	})
	if err == nil {
		err = r.Builder().Complete(r)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// On a Ring, the member takes the manager's place and guards the Reconciler.
func ExampleNew_sharded() {
	member, err := shard.Join(mgr, shard.Options{Ring: "folders"})
	if err != nil {
		log.Fatal(err)
	}
	r, err := lifecycle.New(member, &corev1.ConfigMap{}, folders{root: "/mnt/shared"},
		lifecycle.Options[*corev1.ConfigMap]{
			Finalizer:   "example.com/folder",
			Owners:      []client.Object{&appsv1.Deployment{}},
			SerializeBy: (*corev1.ConfigMap).GetNamespace,
			Workers:     8,
		})
	if err == nil {
		err = r.Builder().Complete(shard.Guard(member, &corev1.ConfigMap{}, r))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleStatusPatcher_Patch() {
	patcher := lifecycle.NewStatusPatcher(mgr.GetClient(), mgr.GetAPIReader())
	before := deployment.DeepCopy()
	deployment.Status.ObservedGeneration = deployment.Generation
	if err := patcher.Patch(ctx, before, deployment); client.IgnoreNotFound(err) != nil {
		log.Fatal(err)
	}
}

func ExampleStatusPatcher_SetCondition() {
	patcher := lifecycle.NewStatusPatcher(mgr.GetClient(), mgr.GetAPIReader())
	_, err := patcher.SetCondition(ctx, pod, metav1.Condition{
		Type: "example.com/Registered", Status: metav1.ConditionTrue, Reason: "InPool",
	})
	if client.IgnoreNotFound(err) != nil {
		log.Fatal(err)
	}
}

func ExampleOwnerResolver_GetLive() {
	owner := &appsv1.ReplicaSet{}
	switch err := lifecycle.NewOwnerResolver(mgr.GetClient(), mgr.GetAPIReader()).GetLive(ctx, pod, owner); {
	case errors.Is(err, lifecycle.ErrOwnerNotFound):
		fmt.Println("no ReplicaSet owns it:", err)
	case err != nil:
		log.Fatal(err)
	default:
		fmt.Println("owned by", owner.Name)
	}
}

func ExampleIsPaused() {
	for _, value := range []string{"true", "", "false"} {
		fmt.Println(lifecycle.IsPaused(&metav1.ObjectMeta{Labels: map[string]string{"signet.dev/paused": value}}))
	}
	// Output:
	// true
	// true
	// false
}
