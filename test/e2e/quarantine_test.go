//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/signet-k8s/signet/test/testbed"
)

func TestAnObjectThatCrashesPods(t *testing.T) {
	installWithHelm(t)
	f := startFleet(t, "test/e2e/testdata/members.yaml", 3, 100)
	restarts := func() (total int) {
		for count := range strings.FieldsSeq(
			run(t, "kubectl -n fleet get pods -o jsonpath='{..containerStatuses[*].restartCount}'"),
		) {
			n, err := strconv.Atoi(count)
			testbed.Must(t, err)
			total += n
		}
		return total
	}
	for how, crashes := range map[string]int{"exit": 2, "memory": 3} {
		before, began, name := restarts(), time.Now(), f.configMaps[len(how)]
		run(t, "kubectl -n fleet label configmap/%s crash=%s", name, how)
		awaitSuccess(t, "kubectl -n fleet get configmaps -l fleet.signet.dev/quarantine -o name | grep -x configmap/%s", name)
		t.Logf("%s: in quarantine after %s", how, time.Since(began).Round(time.Second/10))
		f.awaitMembers(t, 3)
		awaitSuccess(t, "kubectl -n fleet wait --for=condition=Ready pods --all --timeout=5s")
		testbed.Equal(t, how+": restarts", restarts()-before, crashes)
		out, _ := shell("kubectl signet check")
		testbed.Must(t, testbed.Contains(strings.Join(strings.Fields(out), " "),
			fmt.Sprintf("ConfigMap fleet/%s crashes its holders", name)))

		mended := time.Now()
		run(t, "kubectl -n fleet label configmap/%s crash-", name)
		f.awaitReconciled(t, mended, []string{name})
		awaitSuccess(t, "kubectl signet check")
	}
}
