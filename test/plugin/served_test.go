package plugin_test

import (
	"fmt"
	"testing"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/status"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestEveryCommandShowsWhatIsGrantedAndNotServed(t *testing.T) {
	t.Parallel()
	for name, annotation := range map[string]string{
		"pending": `"signet.dev/pending":"0"`, "not held": `"signet.dev/held":""`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, u := cluster.NewScope(t), admin(t)
			s.StartRing(leased + "partitions: 1")
			obj, lease := configMap(s, "c"), join(s, "slow")
			s.Create(obj)
			awaitStamps(s, obj)
			s.Patch(lease, fmt.Sprintf(`{"metadata":{"annotations":{%s}}}`, annotation))
			s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonNotServed)

			u.run("status", s.Name).
				want(0, "Granted but not served:", "slow is not working on 1 partition: 0", "Unserved: 1 object ")
			ring := decode[status.Report](u.run("status", s.Name, "-o", "json").want(0)).Rings[0]
			testbed.Equal(t, "the unserved partitions", ring.Members[0].Unserved, "0")
			u.run("explain", "cm/c", "-n", s.Name).want(2, "slow, is granted partition 0 but is not working on it")
			u.run("check", s.Name, "--wait=0").want(1, "Granted but not served: slow is not working on 1 partition")
		})
	}
}
