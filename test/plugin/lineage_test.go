package plugin_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/check"
	"github.com/signet-k8s/signet/test/testbed"
)

// createBelow creates an object with a reference to each of some existing owners.
func createBelow[T client.Object](t *testing.T, s *testbed.Scope, obj T, owners ...client.Object) T {
	t.Helper()
	for _, owner := range owners {
		kind, err := s.Client.GroupVersionKindFor(owner)
		testbed.Must(t, err)
		obj.SetOwnerReferences(append(obj.GetOwnerReferences(), metav1.OwnerReference{
			APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: owner.GetName(), UID: owner.GetUID(),
		}))
	}
	s.Create(obj)
	return obj
}

func secret(s *testbed.Scope, name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: s.Meta(name)}
}

func account(s *testbed.Scope, name string) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: s.Meta(name)}
}

func (r result) wantNo(phrases ...string) {
	r.t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(r.stdout+r.stderr, phrase) {
			r.t.Errorf("%v prints %q:\n%s%s", r.args, phrase, r.stdout, r.stderr)
		}
	}
}

const (
	secretsBelowDeployments = `
members: {type: Leases, namespace: $SCOPE}
resources:
- {group: apps, resource: deployments}
- {resource: secrets, owners: [{group: apps, resource: deployments}]}
`
	addAccounts = "add {resource: serviceaccounts, owners: [{group: apps, resource: deployments}]} to resources"
	addOwner    = "add {resource: serviceaccounts} to the owners of secrets"
)

func TestAnObjectBelowAStampedOneIsReportedUntilTheAdviceIsTaken(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	web := createBelow(t, s, testbed.Deployment(s.Meta("web")))
	robot := createBelow(t, s, account(s, "robot"), web)
	token := createBelow(t, s, secret(s, "token"), robot)
	createBelow(t, s, secret(s, "direct"), web)
	createBelow(t, s, secret(s, "unrelated"), createBelow(t, s, account(s, "stranger")))
	createBelow(t, s, configMap(s, "unlisted"), web)
	found := "1 object with no stamp but a stamped owner, which members on the Go library all cache but none " +
		"reconciles: Secret/token in " + s.Name + " (below Deployment/web)"
	const steps = addAccounts + "; " + addOwner

	u.run("plan", "-f", ringFile(t, s, secretsBelowDeployments)).want(0, "Warnings:", found, steps).
		wantNo("unrelated", "unlisted", "direct")
	s.StartRing(secretsBelowDeployments)
	join(s, "worker")
	u.run("check", s.Name, patiently).want(0, "Warning objects "+found, steps, "read the 1 warning above").
		wantNo("All is well", "unrelated", "unlisted")
	report := decode[check.Report](u.run("check", s.Name, patiently, "-o", "json").want(0))
	if !slices.ContainsFunc(report.Rings[0].Findings, func(f check.Finding) bool { return f.Result == check.Warning }) {
		t.Errorf("got no warning in %+v", report)
	}
	u.run("explain", "secret/token", "-n", s.Name).want(3, "To include: "+steps+" (it is below Deployment/web")
	u.run("explain", "sa/robot", "-n", s.Name).
		want(3, "it does not list serviceaccounts\n To include: "+addAccounts+" (it is")
	u.run("explain", "sa/stranger", "-n", s.Name).want(3).wantNo("To include")

	t.Log("as a user who may not list the kind in between")
	kubectl(t, cluster, "", "create", "clusterrole", s.Name, "--verb=get,list",
		"--resource=rings,leases,namespaces,secrets,deployments,mutatingwebhookconfigurations")
	kubectl(t, cluster, "", "create", "clusterrolebinding", s.Name, "--clusterrole="+s.Name, "--user="+s.Name)
	u.await("check --wait=0 "+s.Name+" --as "+s.Name, 0,
		"Warning objects Could not tell whether every object with a stamped owner has a stamp: listing serviceaccounts")
	u.run("explain", "secret/token", "-n", s.Name, "--as", s.Name).want(3, "Cannot tell whether a stamped object owns it")

	const advised = `
members: {type: Leases, namespace: $SCOPE}
resources:
- {group: apps, resource: deployments}
- {resource: secrets, owners: [{group: apps, resource: deployments}, {resource: serviceaccounts}]}
- {resource: serviceaccounts, owners: [{group: apps, resource: deployments}]}`
	s.Grant(s.ParseRing(advised).Spec.Resources...)
	s.EditRing(advised)
	awaitStamps(s, token)
	u.run("check", s.Name, patiently).want(0, "All is well.")
}

func TestPlanFollowsOwnersAmongFiles(t *testing.T) {
	t.Parallel()
	ring := writeFile(t,
		`{apiVersion: signet.dev/v1alpha1, kind: Ring, metadata: {name: r},
  spec: {members: {type: Leases, namespace: default}, resources: [
  {resource: configmaps},
  {group: apps, resource: statefulsets, owners: [{resource: configmaps}], whenUnowned: Hide},
  {resource: pods, owners: [{group: apps, resource: statefulsets}], whenUnowned: Hide}]}}`)
	var objects []string
	for _, line := range []string{
		"v1 ConfigMap set", "apps/v1 StatefulSet leaders v1 ConfigMap set", "v1 Pod leader apps/v1 StatefulSet leaders",
		"apps/v1 StatefulSet workers v1 Pod leader", "v1 Pod worker apps/v1 StatefulSet workers",
		"example.com/v1 Widget widget v1 ConfigMap set", "v1 Pod helper example.com/v1 Widget widget",
		"v1 Secret hen v1 Secret egg", "v1 Secret egg v1 Secret hen", "v1 Pod chick v1 Secret egg",
	} {
		f, owners := strings.Fields(line), ""
		if len(f) > 3 {
			owners = "{apiVersion: " + f[3] + ", kind: " + f[4] + ", name: " + f[5] + ", uid: unknown}"
		}
		objects = append(objects, "apiVersion: "+f[0]+"\nkind: "+f[1]+"\nmetadata: {name: "+f[2]+", ownerReferences: ["+
			owners+"]}\n")
	}
	admin(t).piping(strings.Join(objects, "---\n")).run("plan", "-f", ring, "--objects", "-").want(0,
		"2 objects with no stamp but a stamped owner, which no member reconciles or caches: StatefulSet/workers in default "+
			"(below Pod/leader), Pod/worker in",
		"To include them, add {resource: pods} to the owners of statefulsets.apps.",
		"Pod/helper in default (below ConfigMap/set)",
		"add {group: example.com, resource: widgets, owners: [{resource: configmaps}]} to resources",
	).wantNo("chick", "every member's cache")
}

func TestExplainSaysWhatToAdd(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(secretsBelowDeployments +
		"- {resource: configmaps, owners: [{resource: secrets}], whenUnowned: Hide}\nobjectSelector: {matchLabels: " +
		"{tier: web}}")
	web := createBelow(t, s, testbed.Deployment(s.Meta("web", "tier", "web")))
	batch := createBelow(t, s, testbed.Deployment(s.Meta("batch")))
	awaitStamps(s, web)
	createBelow(t, s, configMap(s, "skips-a-level"), web)
	createBelow(t, s, configMap(s, "of-loose"), createBelow(t, s, secret(s, "loose")))
	createBelow(t, s, configMap(s, "of-batch"), createBelow(t, s, secret(s, "of-batch"), batch))
	createBelow(t, s, secret(s, "foreign"), createBelow(t, s, account(s, "stranger")))
	createBelow(t, s, secret(s, "of-lease"), createBelow(t, s, lease(s, "lock"), web))

	for object, advice := range map[string]string{
		"cm/skips-a-level": "whenUnowned is Hide\n To include: add {group: apps, resource: deployments} to the owners of " +
			"configmaps",
		"secret/loose": "whenUnowned is Ignore\n Shared: it gets no stamp and no holder, and every member on the Go " +
			"library caches it as an input\n To include: set whenUnowned: Root on secrets",
		"cm/of-loose":     "Secret/loose in " + s.Name + " is the one that is left out: set whenUnowned: Root on secrets",
		"deploy/batch":    "To include: label it to match tier=web, or widen objectSelector",
		"cm/of-batch":     "Deployment/batch in " + s.Name + " is the one that is left out: label it to match tier=web",
		"secret/foreign":  addOwner + ", and list serviceaccounts in resources",
		"secret/of-lease": "because no Ring may list leases.coordination.k8s.io",
	} {
		u.await("explain "+object+" -n "+s.Name, 3, advice)
	}
	elsewhere := cluster.NewScope(t)
	elsewhere.Create(secret(elsewhere, "far"))
	u.run("explain", "secret/far", "-n", elsewhere.Name).
		want(3, "label the namespace to match "+testbed.ScopeLabel+"="+s.Name)
}

func TestOnlyALeasesRingSharesWhatHasNoStamp(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.Create(secret(s, "input"))
	const shared = "1 object would get no stamp, and be in every member's cache"
	plan := func(spec string) result { return u.run("plan", "-f", ringFile(t, s, spec), "-n", s.Name) }
	plan(secretsBelowDeployments).want(0, shared)
	for _, members := range []string{"type: Builtin", "type: Named, label: example.com/" + s.Name + ", names: [a]"} {
		plan(strings.Replace(secretsBelowDeployments, "type: Leases, namespace: $SCOPE", members, 1)).want(0).wantNo(shared)
	}
}

// TestCheckHasANextStepForUnheldObjects has a cluster with no server, which would overwrite the condition.
func TestCheckHasANextStepForUnheldObjects(t *testing.T) {
	t.Parallel()
	c, err := testbed.Start(t.Context(), testbed.Options{})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, c.Stop()) })
	s := c.NewScope(t)
	ring := s.CreateRing(leased)
	ring.Status.Conditions = []metav1.Condition{{
		Type: v1alpha1.ConditionAssigned, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonObjectsUnheld,
		Message: "Secret a/b has no partition", ObservedGeneration: ring.Generation, LastTransitionTime: metav1.Now(),
	}}
	testbed.Must(t, c.Client.Status().Update(t.Context(), ring))
	user{t: t, kubeconfig: c.Kubeconfig}.run("check", "--wait=0").
		want(1, "(ObjectsUnheld): Secret a/b has no partition\n Next step: Add what the message says")
}
