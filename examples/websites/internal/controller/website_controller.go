// Package controller builds Websites.
package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	webv1 "example.com/websites/api/v1"
	"github.com/signet-k8s/signet/pkg/shard"
)

const (
	revisionAnnotation = "web.example.com/revision"
	ownerIndex         = "owner"
	// cacheTimeout is how long a new Job may take to reach the cache.
	cacheTimeout = 10 * time.Second
)

// WebsiteReconciler runs one Job for a Website's revision, once no earlier Job is running.
type WebsiteReconciler struct {
	client.Client
	Scheme *runtime.Scheme
}

// +kubebuilder:rbac:groups=web.example.com,resources=websites,verbs=get;list;watch;create;update;patch;delete
// +kubebuilder:rbac:groups=web.example.com,resources=websites/status,verbs=get;update;patch
// +kubebuilder:rbac:groups=web.example.com,resources=websites/finalizers,verbs=update
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get;list;watch;create;update;patch;delete
// +kubebuilder:rbac:groups=signet.dev,resources=rings,resourceNames=websites,verbs=list;watch

// Reconcile starts a build if one is due, and reports the one that is running.
func (r *WebsiteReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	log := ctrl.LoggerFrom(ctx)
	log.V(1).Info("Checking builds")
	defer log.V(1).Info("Checked builds")

	site := &webv1.Website{}
	if err := r.Get(ctx, req.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	builds, err := r.builds(ctx, site)
	if err != nil {
		return ctrl.Result{}, err
	}

	status := webv1.WebsiteStatus{ObservedGeneration: site.Generation}
	isCurrent := func(job batchv1.Job) bool { return job.Annotations[revisionAnnotation] == site.Spec.Revision }
	if i := slices.IndexFunc(builds, isRunning); i >= 0 {
		status.ActiveBuild = builds[i].Name
	} else if !site.Spec.Suspend && !slices.ContainsFunc(builds, isCurrent) {
		status.ActiveBuild, err = r.startBuild(ctx, site)
		if err != nil {
			return ctrl.Result{}, err
		}
	}

	if status == site.Status {
		return ctrl.Result{}, nil
	}
	patch := client.MergeFrom(site.DeepCopy())
	site.Status = status
	return ctrl.Result{}, client.IgnoreNotFound(r.Status().Patch(ctx, site, patch))
}

func (r *WebsiteReconciler) builds(ctx context.Context, site *webv1.Website) ([]batchv1.Job, error) {
	var jobs batchv1.JobList
	err := r.List(ctx, &jobs, client.InNamespace(site.Namespace), client.MatchingFields{ownerIndex: string(site.UID)})
	return jobs.Items, err
}

func isRunning(job batchv1.Job) bool {
	return !slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
}

// startBuild creates a Job and returns its name.
func (r *WebsiteReconciler) startBuild(ctx context.Context, site *webv1.Website) (string, error) {
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: site.Namespace, GenerateName: site.Name + "-",
			Annotations: map[string]string{revisionAnnotation: site.Spec.Revision},
		},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers: []corev1.Container{
				{Name: "build", Image: "example.com/site-builder", Args: []string{site.Spec.Revision}},
			},
		}}},
	}
	if err := ctrl.SetControllerReference(site, job, r.Scheme); err != nil {
		return "", err
	}
	if err := r.Create(ctx, job); err != nil {
		return "", fmt.Errorf("starting a build: %w", err)
	}
	// If the next pass came before the cache had the Job, it would start another.
	err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, cacheTimeout, true,
		func(ctx context.Context) (bool, error) {
			builds, err := r.builds(ctx, site)
			return slices.ContainsFunc(builds, func(listed batchv1.Job) bool { return listed.UID == job.UID }), err
		})
	if err != nil {
		return "", fmt.Errorf("waiting for the cache to have Job %s: %w", job.Name, err)
	}
	return job.Name, nil
}

// SetupWithManager adds the controller and its index to a manager.
func (r *WebsiteReconciler) SetupWithManager(mgr ctrl.Manager) error {
	err := mgr.GetFieldIndexer().
		IndexField(context.Background(), &batchv1.Job{}, ownerIndex, func(job client.Object) []string {
			if owner := metav1.GetControllerOf(job); owner != nil {
				return []string{string(owner.UID)}
			}
			return nil
		})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&webv1.Website{}).
		Owns(&batchv1.Job{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 10}).
		Complete(shard.Guard(mgr, &webv1.Website{}, r))
}
