package equivalence_test

import (
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

// dbDependents are the objects of db-dependents.yaml. The claims are not among them: they follow the
// StatefulSet's retention policy.
const dbDependents = "service/db"

func TestStatefulSetRollsOut(t *testing.T) {
	testbed.Long(t)
	compare(t, func(c *comparison) {
		app := c.load("db-dependents.yaml", "db.yaml")
		c.step(app.kubectl("apply --server-side"))
		c.step(app.with("db:1", "db:2").kubectl("apply --server-side"))
		c.step(kubectl("rollout undo statefulset/db"))
		c.step(kubectl("delete pod/db-0"))
		c.step(app.with("Retain", "Delete").kubectl("replace"))
		c.step(app.kubectl("replace"))
	})
}

func TestStatefulSetRetainsClaims(t *testing.T) {
	compare(t, func(c *comparison) {
		app := c.load("db.yaml", "db-dependents.yaml")
		c.step(app.kubectl("apply"))
		c.step(kubectl("scale statefulset/db --replicas=1"))
		c.rest()
		c.stepDeleting(kubectl("delete statefulset/db --cascade=background"), dbDependents)
		c.step(app.kubectl("apply"))
		c.step(app.with("db:1", "db:2").kubectl("replace --force"))
		c.stepDeleting(kubectl("delete statefulset/db --cascade=foreground"), dbDependents)
	})
}

func TestStatefulSetDeletesClaims(t *testing.T) {
	testbed.Long(t)
	compare(t, func(c *comparison) {
		app := c.load("db.yaml", "db-dependents.yaml").with("Retain", "Delete")
		c.step(app.kubectl("apply"))
		c.step(kubectl("scale statefulset/db --replicas=1"))
		c.stepDeleting(kubectl("delete statefulset/db --cascade=foreground"), dbDependents)
		c.step(app.kubectl("apply"))
		c.step(kubectl("delete statefulset/db --cascade=orphan"))
		c.step(app.kubectl("apply")) // The new StatefulSet adopts what was left.
		c.stepDeleting(kubectl("delete statefulset/db --cascade=background"), dbDependents)
	})
}
