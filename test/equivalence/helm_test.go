//go:build install

package equivalence_test

import (
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

func helm(args string) command { return command{program: "helm", args: args, outputVaries: true} }

func TestHelmRelease(t *testing.T) {
	testbed.Long(t)
	compare(t, func(c *comparison) {
		c.step(helm("install shop ./chart"))
		c.step(helm("upgrade shop ./chart --set=tag=2,extra=false"))
		c.step(helm("rollback shop 1"))
		c.rest()
		c.step(helm("uninstall shop")) // The objects marked keep and the StatefulSet's claim stay.
		c.step(helm("install shop ./chart"))
		c.step(helm("uninstall shop --cascade=foreground --wait"))
	})
}

// Without a wait the install races the removal of the old objects' finalizers, and can lose. Helm 4.2's plain --wait
// can return too soon, because it takes an object that its watch has not yet shown to be gone.
// It has a new tag, or the new ReplicaSet's name would depend on whether the old one had gone yet.
func TestHelmReinstall(t *testing.T) {
	compare(t, func(c *comparison) {
		c.step(helm("install shop ./chart"))
		c.step(helm("uninstall shop --wait=legacy"), helm("install shop ./chart --set=tag=2"))
	})
}

// Unless it is told to wait, Helm 4 takes a hook's old Job to be gone as soon as it has deleted it.
func TestHelmHookRunsAgain(t *testing.T) {
	testbed.Long(t)
	compare(t, func(c *comparison) {
		c.step(helm("install hook ./hook-chart"))
		c.step(helm("upgrade hook ./hook-chart --wait"))
		c.step(helm("upgrade hook ./hook-chart"))
	})
}
