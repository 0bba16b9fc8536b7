package plugin_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func lease(s *testbed.Scope, name string) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: s.Meta(name)}
}

func TestSuggestDraftsARingThatOtherCommandsAccept(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	web, api := createBelow(t, s, testbed.Deployment(s.Meta("web"))), createBelow(t, s, testbed.Deployment(s.Meta("api")))
	config := createBelow(t, s, configMap(s, "config"), web, api)
	createBelow(t, s, secret(s, "deep"), config)
	createBelow(t, s, secret(s, "direct"), api)
	createBelow(t, s, account(s, "below-refused"), createBelow(t, s, lease(s, "refused"), web))
	createBelow(t, s, account(s, "unrelated"), createBelow(t, s, configMap(s, "loose")))

	draft := u.run("suggest", "deploy", "-n", s.Name).
		want(0, "the root: 2 objects", "configmaps # 1 owned object", "secrets # 2 owned objects",
			"{group: apps, resource: deployments} # 2 references", "Dependents are optional unless a controller reconciles them")
	ring := decode[v1alpha1.Ring](draft)
	want := s.ParseRing(`
members: {type: Leases, namespace: $SCOPE}
resources:
- {group: apps, resource: deployments}
- {resource: configmaps, owners: [{group: apps, resource: deployments}]}
- {resource: secrets, owners: [{resource: configmaps}, {group: apps, resource: deployments}]}`).Spec
	want.NamespaceSelector = nil
	byName := cmpopts.SortSlices(func(a, b v1alpha1.Resource) bool { return a.Resource < b.Resource })
	if diff := cmp.Diff(want, ring.Spec, byName); diff != "" || ring.Name != "deployments" {
		t.Errorf("Ring %s differs: %s", ring.Name, diff)
	}
	draft.wantNo("Warning")
	kubectl(t, cluster, draft.stdout, "apply", "--dry-run=server", "-f", "-")
	u.piping(draft.stdout).run("plan", "-f", "-", "-n", s.Name).want(0, "with 5 of 6 objects in scope")
	u.piping(draft.stdout).run("rbac", "-f", "-").want(0, "secrets")

	for _, format := range []string{"json", "yaml"} {
		ring = decode[v1alpha1.Ring](u.run("suggest", "Deployment.v1.apps", "--name=no", "--members-namespace=123", "-o",
			format).want(0))
		if ring.Name != "no" || ring.Spec.Members.Namespace != "123" ||
			ring.Spec.Resource(corev1.Resource("secrets")) == nil {
			t.Errorf("-o %s, in all namespaces, gives %+v", format, ring)
		}
	}

	kubectl(t, cluster, "", "create", "clusterrole", s.Name, "--verb=list", "--resource=deployments,configmaps")
	kubectl(t, cluster, "", "create", "clusterrolebinding", s.Name, "--clusterrole="+s.Name, "--user="+s.Name)
	u.await("suggest deploy -n "+s.Name+" --as "+s.Name, 0, "configmaps # 1 owned object",
		"# Some resources could not be listed")
	limited := u.run("suggest", "deploy", "-n", s.Name, "--as", s.Name).want(0)
	testbed.Must(t, testbed.Contains(limited.stderr, "Warning: The draft may lack secrets"))
	testbed.Equal(t, "resources", len(decode[v1alpha1.Ring](limited).Spec.Resources), 2)
}

func TestSuggestFollowsCycles(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	set := createBelow(t, s, testbed.Deployment(s.Meta("set")))
	leaders := createBelow(t, s, configMap(s, "leaders"), set)
	workers := createBelow(t, s, configMap(s, "workers"), createBelow(t, s, secret(s, "leader"), leaders))
	worker := createBelow(t, s, secret(s, "worker"), workers)
	createBelow(t, s, account(s, "last"), worker)
	draft := u.run("suggest", "deploy", "-n", s.Name).want(0, "serviceaccounts # 1 owned object",
		"configmaps # 2 owned objects\n owners:\n - {group: apps, resource: deployments} # 1 reference\n - {resource: "+
			"secrets} # 1 reference")
	u.piping(draft.stdout).run("plan", "-f", "-", "-n", s.Name).want(0, "with 6 of 6 objects in scope")

	t.Log("with a cycle of objects that leads back to the root")
	s.Patch(leaders, `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Secret","name":"worker","uid":"`+
		string(worker.UID)+`"}]}}`)
	root := decode[v1alpha1.Ring](u.run("suggest", "cm", "-n", s.Name).
		want(0, "secrets # 2 owned objects")).Spec.Resources[0]
	if root.WhenUnowned != v1alpha1.UnownedRoot || len(root.Owners) != 1 {
		t.Errorf("the root is %+v, want it to have an owner and stay a root", root)
	}
}

func TestSuggestSaysWhatItCannotDraft(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	empty := u.run("suggest", "sts", "-n", s.Name).
		want(0, "There are no statefulsets.apps in namespace "+s.Name, "the root: there are no objects")
	kubectl(t, cluster, empty.stdout, "apply", "--dry-run=server", "-f", "-")
	u.run("suggest", "sts", "--as", "nobody").want(0, "forbidden", "its objects could not be listed").
		wantNo("There are no")
	s.StartRing(leased)
	u.run("suggest", "sts", "--name", s.Name).want(0, "Ring "+s.Name+" exists")

	u.run("suggest").want(1, "name one resource type")
	u.run("suggest", "deploy/web").want(1, "name one resource type")
	u.run("suggest", "gad\x1bgets").want(1, `no resource type "gad\x1bgets"`)
	u.run("suggest", "leases").want(1, "no Ring may list leases.coordination.k8s.io")
	u.run("suggest", "bindings").want(1, "does not support get")
	u.run("suggest", "cm", "--name=Big").want(1, "cannot be a Ring's name")
	u.run("suggest", "cm", "--members-namespace=a.b").want(1, "cannot be a namespace's name")
	u.run("suggest", "--help").want(0, "Examples:")
	u.run("__complete", "suggest", "").want(0, "deployments.apps\n").wantNo("leases.coordination")
}
