package equivalence_test

import (
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

// webDependents are the objects of web-dependents.yaml. The Deployment's Pods mount the claim.
const webDependents = "configmap/web service/web persistentvolumeclaim/files"

func TestDeploymentRollsOut(t *testing.T) {
	compare(t, func(c *comparison) {
		app := c.load("web.yaml", "web-dependents.yaml")
		c.step(app.kubectl("apply"))
		c.step(kubectl("set image deployment/web main=web:2"))
		c.step(kubectl("rollout undo deployment/web"))
		c.step(kubectl("scale deployment/web --replicas=3"))
		c.step(app.with("web:1", "web:3").kubectl("replace"))
		c.run(kubectl("rollout history deployment/web"))
	})
}

func TestDeploymentAppliedServerSide(t *testing.T) {
	testbed.Long(t)
	compare(t, func(c *comparison) {
		// With the dependents first, it is the backfill that adds their references.
		app := c.load("web-dependents.yaml", "web.yaml")
		c.step(app.kubectl("apply --server-side"))
		app = app.with("web:1", "web:2").with("colour: red", "colour: blue")
		c.step(app.kubectl("apply --server-side"))
		c.run(app.kubectl("diff --server-side"))
		c.rest()
		c.step(app.kubectl("delete"))
	})
}

func TestDeploymentIsDeleted(t *testing.T) {
	compareUnder(t, allRings, func(c *comparison) {
		app := c.load("web.yaml", "web-dependents.yaml")
		c.step(app.kubectl("apply"))
		c.step(kubectl("delete deployment/web --cascade=orphan"))
		c.step(app.kubectl("apply")) // The new Deployment adopts what was left.
		c.stepDeleting(kubectl("delete deployment/web --cascade=foreground"), webDependents)
		c.step(app.kubectl("apply"))
		c.stepDeleting(kubectl("delete deployment/web --cascade=background"), webDependents)
	})
}

// Each forced replacement changes the image. The name of the new ReplicaSet would otherwise depend
// on whether the old one had gone yet.
func TestDeploymentIsReplacedByForce(t *testing.T) {
	testbed.Long(t)
	compare(t, func(c *comparison) {
		app := c.load("web.yaml", "web-dependents.yaml")
		c.step(app.kubectl("create"))
		c.step(app.with("web:1", "web:2").kubectl("replace --force"))
		// The new Pods must not mount the claim, or they could keep it from going.
		alone := c.load("web.yaml").with("web:1", "web:3").with("persistentVolumeClaim: {claimName: files}", "emptyDir: {}")
		c.stepDeleting(alone.kubectl("replace --force"), webDependents)
	})
}
