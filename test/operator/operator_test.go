package operator_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const (
	finalizer = "example.com/cleanup"
	// labelApp holds the UID of the app on its Pods.
	labelApp = "app-uid"
	// labelLeads is on the Pods that get a StatefulSet of workers.
	labelLeads = "leads"
	// labelTemporary is on the Secrets that are deleted once no app uses them.
	labelTemporary = "temporary"
	hostIndex      = "host"
)

// reads are the operator's cached reads, which return copies. A missing object is nil.
type reads interface {
	app(context.Context, string) (*corev1.ConfigMap, error)
	apps(context.Context) ([]*corev1.ConfigMap, error)
	appsOnHost(context.Context, string) ([]*corev1.ConfigMap, error)
	secret(context.Context, string) (*corev1.Secret, error)
	temporarySecrets(context.Context) ([]*corev1.Secret, error)
	statefulSet(context.Context, string) (*appsv1.StatefulSet, error)
	pod(context.Context, string) (*corev1.Pod, error)
	podsOf(context.Context, types.UID) ([]*corev1.Pod, error)
}

// operator knows nothing of Signet, and has each habit that sharding could break. An app is a ConfigMap. It owns a copy
// of a Secret and a StatefulSet of leaders, and each leader owns a StatefulSet of workers. Its status is in its
// annotations.
type operator struct {
	reads
	writer    client.Client
	namespace string
}

func (o *operator) reconcileApp(ctx context.Context, name string) error {
	app, err := o.app(ctx, name)
	if app == nil {
		return err
	}
	before := app.DeepCopy()
	if app.DeletionTimestamp != nil {
		if err := o.deleteUnusedSecrets(ctx); err != nil {
			return err
		}
		controllerutil.RemoveFinalizer(app, finalizer)
	} else {
		controllerutil.AddFinalizer(app, finalizer)
		if err := o.copySecret(ctx, app); err != nil {
			return err
		}
		replicas, _ := strconv.Atoi(app.Data["replicas"])
		if err := o.ensureSet(ctx, app, labels.Merge(app.Labels, labels.Set{labelApp: string(app.UID), labelLeads: "yes"}),
			replicas); err != nil {
			return err
		}
		app.Annotations, err = o.status(ctx, app)
		if err != nil {
			return err
		}
	}
	return o.patch(ctx, before, app)
}

func (o *operator) status(ctx context.Context, app *corev1.ConfigMap) (map[string]string, error) {
	// It has lost its context on the way, as in many operators.
	all, err := o.apps(context.Background())
	if err != nil {
		return nil, err
	}
	rivals, err := o.appsOnHost(ctx, app.Data["host"])
	if err != nil {
		return nil, err
	}
	pods, err := o.podsOf(ctx, app.UID)
	if err != nil {
		return nil, err
	}
	status := map[string]string{
		"apps": fmt.Sprint(len(all)), "host-belongs-to": slices.Min(append(names(rivals), app.Name)),
		"pods": fmt.Sprint(len(pods)),
	}
	if app.Data["peer"] == "" {
		return status, nil
	}
	peer, err := o.app(ctx, app.Data["peer"])
	if peer != nil {
		status["peer-host"] = peer.Data["host"]
	}
	return status, err
}

func (o *operator) copySecret(ctx context.Context, app *corev1.ConfigMap) error {
	source, err := o.secret(ctx, app.Data["secret"])
	if source == nil {
		return err
	}
	out, err := o.secret(ctx, app.Name+"-out")
	if err != nil {
		return err
	} else if out == nil {
		return o.create(ctx, app, app.Name+"-out", &corev1.Secret{Data: source.Data})
	}
	before := out.DeepCopy()
	out.Data = source.Data
	return o.patch(ctx, before, out)
}

func (o *operator) deleteUnusedSecrets(ctx context.Context) error {
	all, err := o.apps(ctx)
	if err != nil {
		return err
	}
	secrets, err := o.temporarySecrets(ctx)
	for _, secret := range secrets {
		if !slices.ContainsFunc(all, func(app *corev1.ConfigMap) bool {
			return app.DeletionTimestamp == nil && app.Data["secret"] == secret.Name
		}) {
			if err := o.writer.Delete(ctx, secret); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return err
}

// ensureSet puts the labels into the template at each pass, and into the selector once. The key is left out of the
// selector, because the script edits it.
func (o *operator) ensureSet(ctx context.Context, owner client.Object, podLabels labels.Set, replicas int) error {
	delete(podLabels, "key")
	set, err := o.statefulSet(ctx, owner.GetName())
	if err != nil {
		return err
	} else if set == nil {
		return o.create(ctx, owner, owner.GetName(), &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(replicas)), PodManagementPolicy: appsv1.ParallelPodManagement, Selector: &metav1.LabelSelector{
				MatchLabels: podLabels,
			},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: podLabels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "image"}}},
			},
		}})
	}
	before := set.DeepCopy()
	set.Spec.Replicas, set.Spec.Template.Labels = new(int32(replicas)), podLabels
	return o.patch(ctx, before, set)
}

// reconcilePod gives a leader its workers, and deletes the leader of a worker that has failed.
func (o *operator) reconcilePod(ctx context.Context, name string) error {
	pod, err := o.pod(ctx, name)
	switch {
	case pod == nil || pod.DeletionTimestamp != nil:
		return err
	case pod.Labels[labelLeads] != "":
		return o.ensureSet(ctx, pod, labels.Set{
			labelApp: pod.Labels[labelApp], "leader": pod.Name, "leader-uid": string(pod.UID),
		}, 1)
	case pod.Status.Phase != corev1.PodUnknown:
		return nil
	}
	leader := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: o.namespace, Name: pod.Labels["leader"]}}
	err = o.writer.Delete(ctx, leader, client.Preconditions{UID: new(types.UID(pod.Labels["leader-uid"]))},
		client.PropagationPolicy(metav1.DeletePropagationForeground))
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// appsToTell returns the apps whose status can depend on an object that has changed.
func (o *operator) appsToTell(ctx context.Context, changed client.Object) []string {
	all, _ := o.apps(ctx) // A cache's list does not fail.
	return names(slices.DeleteFunc(all, func(app *corev1.ConfigMap) bool {
		switch changed.(type) {
		case *corev1.ConfigMap:
			return false
		case *corev1.Secret:
			return app.Data["secret"] != changed.GetName() && !metav1.IsControlledBy(changed, app)
		default:
			return changed.GetLabels()[labelApp] != string(app.UID) && !metav1.IsControlledBy(changed, app)
		}
	}))
}

func (o *operator) create(ctx context.Context, owner client.Object, name string, child client.Object) error {
	child.SetNamespace(o.namespace)
	child.SetName(name)
	if err := controllerutil.SetControllerReference(owner, child, o.writer.Scheme()); err != nil {
		return err
	}
	return o.writer.Create(ctx, child)
}

func (o *operator) patch(ctx context.Context, before, after client.Object) error {
	if change, err := client.MergeFrom(before).Data(after); err != nil || string(change) == "{}" {
		return err
	}
	return o.writer.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

func names[T client.Object](objects []T) (all []string) {
	for _, obj := range objects {
		all = append(all, obj.GetName())
	}
	return all
}

func hostOf(app client.Object) []string { return []string{app.(*corev1.ConfigMap).Data["host"]} }
