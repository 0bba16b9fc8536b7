package stamping

import (
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func ringManifest(t *testing.T, name, spec string) *unstructured.Unstructured {
	return parse(t, fmt.Sprintf("{apiVersion: signet.dev/v1alpha1, kind: Ring, metadata: {name: %s}, spec: {%s}}",
		name, spec))
}

func TestTheCRDRefusesWhatItCanTell(t *testing.T) {
	t.Parallel()
	const pods, leases = "resources: [{resource: pods}], ", "members: {type: Leases, namespace: x}, "
	for spec, message := range map[string]string{
		"resources: []":                "at least 1 items",
		"resources: [{resource: '*'}]": "not a wildcard",
		"resources: [{group: '*', " +
			"resource: pods}]": "without a version or a wildcard",
		"resources: [{group: apps/v1, resource: " +
			"deployments}]": "without a version",
		"resources: [{resource: pods/status}]":                        "or a subresource",
		"resources: [{resource: pods}, {resource: pods}]":             "Duplicate value",
		"resources: [{resource: events}]":                             "refused",
		"resources: [{group: coordination.k8s.io, resource: leases}]": "refused",
		"resources: [{group: signet.dev, resource: rings}]":           "refused",
		"resources: [{resource: pods, owners: [{resource: " +
			"services}]}]": "must also be a resource of this Ring",
		"resources: [{resource: pods, finalizer: {name: " +
			"a.example/b}}]": "must not be set on a Builtin ring",
		"resources: [{resource: pods, finalizer: " +
			"{timeout: 1d}}]": "positive duration",
		"resources: [{resource: pods, finalizer: " +
			"{timeout: 0s}}]": "positive duration",
		"resources: [{resource: nodes}, {resource: pods, keyExpression: a, owners: [{resource: " +
			"nodes}]}]": "needs whenUnowned: Root",
		leases +
			"resources: [{resource: pods, finalizer: {}}]": "finalizer.name is required",
		leases +
			"resources: [{resource: pods, finalizer: {name: orphan}}]": "belongs to Kubernetes",
		leases + "resources: [{resource: pods, finalizer: {name: 'a b'}}]": "qualified name",
		pods +
			"partitions: 0": "greater than or equal to 1",
		pods +
			"partitions: 1025": "less than or equal to 1024",
		pods +
			"failurePolicy: Maybe": "Unsupported value",
		pods +
			"members: {type: Leases}": "namespace is required",
		pods +
			"members: {namespace: x}": "forbidden otherwise",
		pods +
			"members: {names: [a]}": "only for type Named",
		pods +
			"members: {type: Named, label: a}": "exactly one of names and leaseSelector",
	} {
		err := cluster.Client.Create(t.Context(), ringManifest(t, "wrong", spec), client.DryRunAll)
		if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), message) {
			t.Errorf("%s\n got %v\nwant %s", spec, err, message)
		}
	}
	if err := cluster.Client.Create(t.Context(), ringManifest(t, "not.a.label", pods),
		client.DryRunAll); !apierrors.IsInvalid(err) {
		t.Errorf("a name with dots: %v", err)
	}
}

func TestDefaultsAndImmutableFields(t *testing.T) {
	s := parallelScope(t)
	ring := s.CreateRing("resources: [{resource: podtemplates, finalizer: {}}]")
	res := ring.Spec.Resources[0]
	testbed.Equal(t, "the defaults",
		fmt.Sprint(ring.Spec.Partitions, ring.Spec.FailurePolicy, " ", ring.Spec.Members.Type, " ", res.WhenUnowned,
			res.Finalizer.Timeout.Minutes()), "360Ignore Builtin Ignore10")

	for _, change := range []string{`{"partitions":12}`, `{"members":{"type":"Leases","namespace":"x"}}`} {
		err := s.Client.Patch(t.Context(), ring, client.RawPatch(types.MergePatchType, []byte(`{"spec":`+change+`}`)))
		if err == nil || !strings.Contains(err.Error(), "immutable") {
			t.Errorf("%s: %v", change, err)
		}
	}
}

func statusOf(t *testing.T, ring *v1alpha1.Ring) kstatus.Status {
	t.Helper()
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(ring)
	testbed.Must(t, err)
	result, err := kstatus.Compute(&unstructured.Unstructured{Object: fields})
	testbed.Must(t, err)
	return result.Status
}

func readyMessage(ring *v1alpha1.Ring) string {
	return meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReady).Message
}

func TestReadinessAsKstatusAndPeopleReadIt(t *testing.T) {
	s := parallelScope(t)
	testbed.Equal(t, "a Ring that the server has not seen",
		statusOf(t, s.CreateRing("resources: [{resource: limitranges}]")), kstatus.InProgressStatus)

	ring := s.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonMissingRights)
	testbed.Must(t, testbed.Contains(readyMessage(ring), "spec.resources", "get, list, watch, patch on limitranges",
		v1alpha1.LabelAggregateToServer))
	testbed.Equal(t, "a Ring without rights", statusOf(t, ring), kstatus.InProgressStatus)
	s.AwaitGone(s.configuration())

	s.Grant(ring.Spec.Resources...)
	testbed.Equal(t, "a ready Ring", statusOf(t, s.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonRegistered)),
		kstatus.CurrentStatus)
	testbed.Must(t, testbed.Contains(s.MustKubectl("", "get", "ring", s.Name), "TYPE", "PARTITIONS", "MEMBERS", "READY",
		"Builtin", "360", "True"))

	for _, c := range []struct {
		spec, reason string
		status       kstatus.Status
		message      []string
	}{
		{
			"{resource: limitranges, keyExpression: 'object.'}", v1alpha1.ReasonInvalidSpec, kstatus.FailedStatus,
			[]string{"spec.resources[0].keyExpression", "does not compile"},
		},
		{
			"{resource: limitranges}, {resource: Deployment}", v1alpha1.ReasonResourceNotFound, kstatus.InProgressStatus,
			[]string{"spec.resources[1].resource", "apps", "deployments"},
		},
		{
			"{resource: limitranges, version: v2}", v1alpha1.ReasonResourceNotFound, kstatus.InProgressStatus,
			[]string{"version v2 is not served"},
		},
		{
			"{resource: limitranges}, {resource: bindings}", v1alpha1.ReasonResourceNotFound, kstatus.InProgressStatus,
			[]string{"does not support"},
		},
		{"{resource: limitranges}", v1alpha1.ReasonRegistered, kstatus.CurrentStatus, nil},
	} {
		s.EditRing("resources: [" + c.spec + "]")
		ring := s.AwaitCondition(v1alpha1.ConditionReady, c.reason)
		testbed.Must(t, testbed.Contains(readyMessage(ring), c.message...))
		testbed.Equal(t, c.spec, statusOf(t, ring), c.status)
	}
}

func TestARingBeforeItsCRD(t *testing.T) {
	s := parallelScope(t)
	s.Grant(s.CreateRing("resources: [{group: late.example, resource: things}]").Spec.Resources...)
	s.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonResourceNotFound)

	s.Create(parse(t, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.late.example}
spec:
  group: late.example
  scope: Namespaced
  names: {plural: things, kind: Thing}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`))
	s.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonRegistered)
	thing := parse(t, "{apiVersion: late.example/v1, kind: Thing, metadata: {name: a, namespace: "+s.Name+"}}")
	s.Create(thing)
	testbed.Equal(t, "the partition", thing.GetLabels()[s.partition], partitionOf("late.example/Thing/"+s.Name+"/a"))
}

func TestRolesAndBindingsNeedMoreRights(t *testing.T) {
	s := parallelScope(t)
	role := &rbacv1.Role{
		ObjectMeta: s.Meta("a"), Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"pods/exec"}, Verbs: []string{"create"}},
		},
	}
	binding := &rbacv1.RoleBinding{ObjectMeta: s.Meta("a"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "a"}}
	s.Create(role, binding)
	ring := s.CreateRing(
		"resources: [{group: rbac.authorization.k8s.io, resource: roles, finalizer: {}}, {group: " +
			"rbac.authorization.k8s.io, resource: rolebindings}]",
	)
	s.Grant(ring.Spec.Resources...)
	s.Await(ring, func() error {
		return testbed.Contains(fmt.Sprint(ring.Status),
			"lacks escalate on roles.rbac.authorization.k8s.io; bind on roles.rbac.authorization.k8s.io; bind on clusterroles")
	})

	s.Create(&rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name, Labels: map[string]string{v1alpha1.LabelAggregateToServer: "true"}},
		Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{rbacv1.GroupName}, Resources: []string{"roles"}, Verbs: []string{"escalate", "bind"}},
			{APIGroups: []string{rbacv1.GroupName}, Resources: []string{"clusterroles"}, Verbs: []string{"bind"}},
		},
	})
	s.AwaitLabel(binding, s.partition, partitionOf("rbac.authorization.k8s.io/RoleBinding/"+s.Name+"/a"))
	s.AwaitLabel(role, s.partition, partitionOf("rbac.authorization.k8s.io/Role/"+s.Name+"/a"))
	testbed.Must(t, s.Client.Delete(t.Context(), role))
	s.AwaitGone(role)
}
