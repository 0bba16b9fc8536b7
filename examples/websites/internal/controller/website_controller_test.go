package controller

import (
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	webv1 "example.com/websites/api/v1"
)

func TestBuildsRunOneAtATime(t *testing.T) {
	c := startManager(t)
	site := &webv1.Website{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "blog"},
		Spec:       webv1.WebsiteSpec{Revision: "a", Suspend: true},
	}
	idle := func() bool { return site.Status.ActiveBuild == "" }
	edit := func(revision string) {
		patch := client.MergeFrom(site.DeepCopy())
		site.Spec = webv1.WebsiteSpec{Revision: revision}
		must(t, c.Patch(t.Context(), site, patch))
	}

	t.Log("A suspended Website is not built")
	must(t, c.Create(t.Context(), site))
	await(t, c, site, idle)
	requireBuilds(t, c)

	t.Log("It is built once it is resumed")
	edit("a")
	await(t, c, site, func() bool { return !idle() })
	requireBuilds(t, c, "a")
	first := site.Status.ActiveBuild

	t.Log("New revisions wait for the build that is running")
	for _, revision := range []string{"b", "c"} {
		edit(revision)
		await(t, c, site, func() bool { return site.Status.ActiveBuild == first })
	}
	requireBuilds(t, c, "a")

	t.Log("Only the latest is built next, and only once")
	complete(t, c, first)
	await(t, c, site, func() bool { return !idle() && site.Status.ActiveBuild != first })
	complete(t, c, site.Status.ActiveBuild)
	await(t, c, site, idle)
	requireBuilds(t, c, "a", "c")
}

func requireBuilds(t *testing.T, c client.Client, want ...string) {
	t.Helper()
	var jobs batchv1.JobList
	must(t, c.List(t.Context(), &jobs))
	var got []string
	for _, job := range jobs.Items {
		got = append(got, job.Annotations[revisionAnnotation])
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Fatalf("there are builds of %q, want %q", got, want)
	}
}

// complete stands in for the Job controller, which envtest does not run.
func complete(t *testing.T, c client.Client, name string) {
	t.Helper()
	job, now := &batchv1.Job{}, metav1.Now()
	must(t, c.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: name}, job))
	job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1, Conditions: []batchv1.JobCondition{
		{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue},
		{Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
	}}
	must(t, c.Status().Update(t.Context(), job))
}
