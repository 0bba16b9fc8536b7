package main

import (
	"bytes"
	"context"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/signet-k8s/signet/pkg/shard"
)

func setUp(member *shard.Member) error {
	dataChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, after := e.ObjectOld.(*corev1.ConfigMap), e.ObjectNew.(*corev1.ConfigMap)
		return before.UID != after.UID || !maps.EqualFunc(dataOf(before), dataOf(after), bytes.Equal)
	}}
	deleted := predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		UpdateFunc: func(event.UpdateEvent) bool { return false },
	}
	return ctrl.NewControllerManagedBy(member).
		For(&corev1.ConfigMap{}, builder.WithPredicates(dataChanged)).
		Owns(&corev1.Secret{}, builder.OnlyMetadata, builder.WithPredicates(deleted)).
		WithOptions(controller.Options{MaxConcurrentReconciles: 5}).
		Complete(shard.Guard(member, &corev1.ConfigMap{}, &reconciler{member.GetClient()}))
}

// reconciler knows nothing of sharding.
type reconciler struct{ client.Client }

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	configMap := &corev1.ConfigMap{}
	if err := r.Get(ctx, req.NamespacedName, configMap); err != nil || configMap.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // The garbage collector deletes the Secret.
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, r, secret, func() error {
		if secret.ResourceVersion != "" && !metav1.IsControlledBy(secret, configMap) {
			return errors.New("a Secret of that name exists and is not this ConfigMap's")
		}
		secret.Data = dataOf(configMap)
		// Blocking the owner's deletion would need a permission that nothing else here needs.
		return controllerutil.SetControllerReference(configMap, secret, r.Scheme(),
			controllerutil.WithBlockOwnerDeletion(false))
	})
	return ctrl.Result{}, err
}

func dataOf(configMap *corev1.ConfigMap) map[string][]byte {
	data := make(map[string][]byte, len(configMap.Data)+len(configMap.BinaryData))
	maps.Copy(data, configMap.BinaryData)
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	return data
}
