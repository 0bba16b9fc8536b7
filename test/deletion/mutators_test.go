package deletion_test

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/policy"
	"github.com/signet-k8s/signet/test/testbed"
)

const deploymentWrites = `{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, ` +
	`UPDATE]}`

func patching(operation string) admission.HandlerFunc {
	return func(context.Context, admission.Request) admission.Response {
		response := admission.Allowed("")
		response.Patch = []byte("[" + operation + "]")
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		return response
	}
}

// injects is a probe that succeeds once an update of a Deployment would change its Pods.
func (s scope) injects(d *appsv1.Deployment) func() error {
	return func() error {
		d = d.DeepCopy()
		if err := s.Client.Patch(s.t.Context(), d, client.RawPatch(types.MergePatchType, []byte("{}")),
			client.DryRunAll); err != nil {
			return err
		}
		return testbed.Contains(d.Spec.Template.Spec.Hostname, "injected")
	}
}

func (s scope) injectByWebhook(d *appsv1.Deployment) {
	policy.Mutate(s.t, s.Scope, deploymentWrites,
		patching(`{"op":"add","path":"/spec/template/spec/hostname","value":"injected"}`), s.injects(d))
}

func (s scope) injectByPolicy(d *appsv1.Deployment) {
	s.MustKubectl(strings.ReplaceAll(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: $SCOPE}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $SCOPE}}
    resourceRules: [`+deploymentWrites+`]
  reinvocationPolicy: Never
  mutations:
  - patchType: JSONPatch
    jsonPatch: {expression: '[JSONPatch{op: "add", path: "/spec/template/spec/hostname", value: "injected"}]'}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: $SCOPE}
spec: {policyName: $SCOPE}`, "$SCOPE", s.Name), "create", "-f-")
	testbed.Eventually(s.t, s.injects(d))
}

func TestTheBackfillSetsOffNoOtherMutator(t *testing.T) {
	t.Parallel()
	for name, inject := range map[string]func(scope, *appsv1.Deployment){
		"webhook": scope.injectByWebhook, "policy": scope.injectByPolicy,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scope{cluster.NewScope(t), t}
			older := s.deployment("older")
			inject(s, older)
			newer := s.deployment("newer")
			s.StartRing(shop)

			s.awaitPartition(newer)
			testbed.Must(t, testbed.Contains(s.message(v1alpha1.ConditionBackfilled, v1alpha1.ReasonHeldBack),
				"1 object", "/older: a mutating webhook or policy would change its spec.template", "kubectl annotate"))
			s.awaitEvent(older, "Warning HeldBack")
			s.read(older)
			testbed.Equal(t, "the held object", fmt.Sprint(older.Generation, older.Labels, older.Finalizers), "1 map[] []")

			s.MustKubectl("", "annotate", "deployment/older", "a=b")
			s.awaitPartition(older)
			s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
		})
	}
}

func TestOnlyLabelsStayBecauseOfAnotherMutator(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ finalizer, want string }{
		"labels":    {"null", "1 label, hostname "},
		"finalizer": {"{}", "0 label, hostname injected"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scope{cluster.NewScope(t), t}
			d := s.deployment("a")
			ring := s.StartRing("resources: [{group: apps, resource: deployments, finalizer: " + test.finalizer + "}]")
			s.awaitPartition(d)
			s.injectByWebhook(d)
			s.delete(ring)
			s.AwaitGone(ring)
			s.awaitFinalizers(d)
			testbed.Equal(t, "what is left", fmt.Sprint(len(d.Labels), " label, hostname ", d.Spec.Template.Spec.Hostname),
				test.want)
		})
	}
}

func TestNoDryRunWhereNoMutatorCanMatch(t *testing.T) {
	t.Parallel()
	s := scope{cluster.NewScope(t), t}
	d := s.deployment("a")
	s.injectByWebhook(d)
	s.serveThings("v1")
	thing := s.createThing("v1", "a")
	s.StartRing("resources: [{group: $SCOPE.example.com, resource: things}]")
	s.awaitPartition(thing)
	patches := regexp.MustCompile(`apiserver_request_total\{.*dry_run="(\w*)",group="` + s.group() + `".*verb="PATCH"`)
	var dryRuns []string
	for _, series := range patches.FindAllStringSubmatch(s.MustKubectl("", "get", "--raw", "/metrics"), -1) {
		dryRuns = append(dryRuns, series[1])
	}
	testbed.Equal(t, "the dry_run labels of the patches", fmt.Sprintf("%q", dryRuns), `[""]`)
}

func TestAnObjectIsBornWhereALaterWebhookPutsIt(t *testing.T) {
	s := begin(t, `
members: {type: Named, label: example.com/$SCOPE, names: [a, b, c]}
resources:
- {group: apps, resource: deployments, finalizer: {name: example.com/operator}}
- {resource: configmaps, keyExpression: "object.metadata.labels['tenant']"}`)
	policy.Mutate(t, s.Scope, `{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}`,
		patching(`{"op":"add","path":"/metadata/labels/tenant","value":"acme"}`), func() error {
			probe := &corev1.ConfigMap{ObjectMeta: s.Meta("probe", "a", "b")}
			return cmp.Or(s.Client.Create(t.Context(), probe, client.DryRunAll),
				testbed.Contains(probe.Labels["tenant"], "acme"))
		})
	want := s.configMap("first", label("tenant", "acme")).Labels
	testbed.Equal(t, "the number of labels", len(want), 3)
	for i := range 12 {
		testbed.Equal(t, "the labels at birth", fmt.Sprint(s.configMap(fmt.Sprint("c", i)).Labels), fmt.Sprint(want))
	}
}
