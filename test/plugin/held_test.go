package plugin_test

import (
	"context"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/policy"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestObjectsThatAnotherWebhookWouldChange(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	const spec = "resources: [{resource: configmaps}]"
	unstamped, stamped := configMap(s, "unstamped"), configMap(s, "stamped", v1alpha1.PartitionLabel(s.Name), "1")
	s.Create(unstamped, stamped)
	policy.Mutate(t, s, `{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}`,
		func(context.Context, admission.Request) admission.Response {
			response := admission.Allowed("")
			response.Patch = []byte(`[{"op":"add","path":"/data","value":{"injected":"yes"}}]`)
			response.PatchType = new(admissionv1.PatchTypeJSONPatch)
			return response
		}, func() error {
			probe := unstamped.DeepCopy()
			testbed.Must(t, s.Client.Update(t.Context(), probe, client.DryRunAll))
			return testbed.Contains(probe.Data["injected"], "yes")
		})

	u.run("plan", "-f", ringFile(t, s, spec), "-n", s.Name).want(0,
		"would be held back", "ConfigMap/unstamped in "+s.Name+
			": a mutating webhook or policy would change its data", "kubectl annotate")
	u.run("cleanup", s.Name, "--yes").want(0, "Left Signet's labels on ConfigMap/stamped")
	for _, obj := range []client.Object{unstamped, stamped} {
		version := obj.GetResourceVersion()
		testbed.Must(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), obj))
		testbed.Equal(t, "the version of "+obj.GetName(), obj.GetResourceVersion(), version)
	}
}
