package equivalence_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/test/testbed"
)

// longAgo, as the time of a CronJob's last run, makes its controller start the run that was missed.
var longAgo = metav1.Date(2015, time.January, 1, 0, 0, 0, 0, time.UTC)

func runCronJob() command {
	return kubectl(`patch cronjob/rare --subresource=status --type=merge --patch={"status":{"lastScheduleTime":"` +
		longAgo.Format(time.RFC3339) + `"}}`)
}

func TestJobs(t *testing.T) {
	compare(t, func(c *comparison) {
		jobs := c.load("jobs.yaml")
		c.step(jobs.with("suspend: false", "suspend: true").kubectl("apply"))
		c.step(jobs.kubectl("apply"))
		c.step(jobs.kubectl("replace --force"))
		c.rest()
		c.run(kubectl("delete job/no-labels --cascade=orphan"), kubectl("delete job/template-labels --cascade=foreground"))
		c.stepDeleting(kubectl("delete job/own-labels --cascade=background"), "configmap/own-labels")
	})
}

func TestJobsAppliedServerSide(t *testing.T) {
	testbed.Long(t)
	compare(t, func(c *comparison) {
		jobs := c.load("jobs.yaml")
		c.step(jobs.with("suspend: false", "suspend: true").kubectl("apply --server-side"))
		c.step(jobs.kubectl("apply --server-side"))
	})
}

func TestCronJob(t *testing.T) {
	testbed.Long(t)
	compare(t, func(c *comparison) {
		app := c.load("cronjob.yaml")
		c.step(app.kubectl("apply"), runCronJob())
		// The history has room for one Job, so the controller deletes the first.
		c.step(kubectl("create job rare-manual --from=cronjob/rare"))
		c.step(app.with("rare:1", "rare:2").kubectl("replace"))
		c.rest()
		c.step(kubectl("delete cronjob/rare --cascade=orphan"))
		c.step(app.kubectl("apply --server-side"), runCronJob())
		c.stepDeleting(kubectl("delete cronjob/rare --cascade=foreground"), "configmap/rare")
		c.step(app.kubectl("apply"), runCronJob())
		c.stepDeleting(kubectl("delete cronjob/rare --cascade=background"), "configmap/rare")
	})
}
