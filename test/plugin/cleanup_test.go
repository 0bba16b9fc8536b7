package plugin_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cleanup"
	"github.com/signet-k8s/signet/internal/plugin/plan"
	"github.com/signet-k8s/signet/test/testbed"
)

func awaitCondition(s *testbed.Scope, d *appsv1.Deployment) {
	s.Await(d, func() error {
		if !strings.Contains(fmt.Sprint(d.Status.Conditions), s.Name+".signet.dev/Reconciled") {
			return fmt.Errorf("%s has the conditions %v", d.Name, d.Status.Conditions)
		}
		return nil
	})
}

func everything(t *testing.T, s *testbed.Scope) string {
	t.Helper()
	return kubectl(t, s.Cluster, "", "get", "deploy,cm,secrets", "-n", s.Name, "-o", "yaml")
}

// wantClean does not wait: when cleanup has returned, it must be done.
func wantClean(t *testing.T, s *testbed.Scope) {
	t.Helper()
	if all := everything(t, s); strings.Contains(all, s.Name+".signet.dev/") {
		t.Errorf("stamps remain:\n%s", all)
	}
	if left := kubectl(t, s.Cluster, "", "get", "ring/"+s.Name, "mutatingwebhookconfiguration/"+s.Name+".signet.dev",
		"--ignore-not-found"); left != "" {
		t.Errorf("these remain:\n%s", left)
	}
}

func TestCleanupBesideARunningServer(t *testing.T) {
	t.Parallel()
	s, other, u := cluster.NewScope(t), cluster.NewScope(t), admin(t)
	s.StartRing(family)
	other.StartRing(family)
	web, bystander := testbed.Deployment(s.Meta("web")), testbed.Deployment(other.Meta("web"))
	s.Create(web, bystander)
	for i := range 20 {
		s.Create(configMap(s, fmt.Sprint("c", i), "app", "web"))
	}
	awaitCondition(s, web)
	awaitCondition(other, bystander)
	before := everything(t, other)

	u.piping("y\n").run("cleanup", s.Name).want(0, "[y/N]", "Deleted Ring "+s.Name, "Done.")
	wantClean(t, s)
	if diff := cmp.Diff(before, everything(t, other)); diff != "" || other.Ring().DeletionTimestamp != nil {
		t.Errorf("another Ring, or its objects, changed:\n%s", diff)
	}
}

// TestFromBeforeInstallingToAfterUninstalling has a cluster of its own, which goes through every
// state: no Signet, a running server, a dead one, and no CRD.
func TestFromBeforeInstallingToAfterUninstalling(t *testing.T) {
	t.Parallel()
	c, err := testbed.Start(t.Context(), testbed.Options{Bare: true})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, c.Stop()) })
	u := user{t: t, kubeconfig: c.Kubeconfig}
	s, lost, named, dropped := c.NewScope(t), c.NewScope(t), c.NewScope(t), c.NewScope(t)
	const strict = family + "failurePolicy: Fail"

	web, doomed, config := testbed.Deployment(s.Meta("web", "other.example/partition", "7")),
		testbed.Deployment(s.Meta("doomed")), configMap(s, "config", "app", "web")
	web.Finalizers = []string{"example.com/mine"}
	s.Create(web, doomed, config, configMap(s, "loose"), &corev1.Secret{ObjectMeta: s.Meta("token", "config", "config")})

	t.Log("with nothing installed")
	before, file := everything(t, s), ringFile(t, s, strict)
	u.run("status").want(1, "Signet is not installed")
	got := u.plan("-f", file, "-n", s.Name)
	if diff := cmp.Diff(plan.Counts{Objects: 5, InScope: 4, GainStamp: 4, GainOwner: 2, GainFinalizer: 2},
		got.Total); diff != "" || got.Exists {
		t.Errorf("the counts of a new Ring (-want +got):\n%s", diff)
	}
	if everything(t, s) != before {
		t.Error("plan changed an object")
	}

	t.Log("with a server that has only the printed roles")
	kubectl(t, c, "", "create", "namespace", testbed.Namespace)
	kubectl(t, c, "", "apply", "-k", testbed.Path("config/crd"))
	kubectl(t, c, "", "apply", "-k", testbed.Path("config/rbac"))
	kubectl(t, c, u.run("rbac", "-f", file).want(0).stdout, "apply", "-f", "-")
	kubectl(t, c, "", "wait", "--for=condition=Established", "--timeout=60s", "crd/rings.signet.dev")
	server, err := c.StartServer(t.Context(), "--lease-duration=60s")
	testbed.Must(t, err)
	s.CreateRing(strict)
	lost.CreateRing(family)
	named.CreateRing(
		"resources: [{resource: configmaps, finalizer: {name: example.com/operator}}]\nmembers: {type: Named, label: " +
			"example.com/shard, names: [a]}",
	)
	lostWeb := testbed.Deployment(lost.Meta("web"))
	sharded := configMap(named, "sharded")
	credited := testbed.Deployment(s.Meta("credited"))
	s.Create(lostWeb, sharded)
	awaitCondition(lost, lostWeb)
	named.AwaitLabel(sharded, "example.com/shard", "a")
	dropped.CreateRing(
		"resources: [{resource: configmaps}]\nmembers: {type: Named, label: example.com/dropped, names: [b]}",
	)
	unlabelled := configMap(dropped, "unlabelled")
	s.Create(unlabelled)
	dropped.AwaitLabel(unlabelled, "example.com/dropped", "b")
	awaitCondition(s, web)
	u.await("status "+s.Name, 0, "4 stamped, 0 with no live holder, 0 waiting")
	if key := got.HeaviestKeys[0]; key.Objects != 3 ||
		web.Labels[v1alpha1.PartitionLabel(s.Name)] != fmt.Sprint(key.Partition) {
		t.Errorf("the plan said %+v, and the server stamped %v", key, web.Labels)
	}
	s.Create(credited)
	awaitCondition(s, credited)

	t.Log("with the server dead")
	server.Kill()
	testbed.Must(t, c.Client.Delete(t.Context(), doomed))
	lost.Create(testbed.Deployment(lost.Meta("unseen")))
	u.run("explain", "deploy/unseen", "-n", lost.Name).
		want(2, "waiting for its stamp", "check that the Signet server is running")
	u.run("status").want(0, "Ring "+s.Name, "Ring "+lost.Name, "Deployment/unseen in "+lost.Name)

	before = everything(t, s)
	inventory := decode[cleanup.Inventory](u.run("cleanup", s.Name, "--dry-run=client", "-o", "json").want(0))
	want := []cleanup.Resource{
		{Resource: "configmaps", Objects: 1}, {Resource: "secrets", Objects: 1},
		{Resource: "deployments.apps", Objects: 3, Deleting: 1},
	}
	if diff := cmp.Diff(want, inventory.Resources); diff != "" {
		t.Errorf("the dry run (-want +got):\n%s", diff)
	}
	u.run("cleanup", "--all", "--dry-run", "--yes").
		want(0, "Ring "+lost.Name, "MutatingWebhookConfiguration "+s.Name+".signet.dev", "nothing was changed")
	u.run("cleanup", s.Name).want(1, "--yes")
	u.piping("n\n").run("cleanup", s.Name).want(1, "nothing was changed")
	if everything(t, s) != before || s.Ring().DeletionTimestamp != nil {
		t.Fatal("a dry run or a refusal changed something")
	}

	// This user can begin but not finish, however the interruption falls.
	kubectl(t, c, "", "create", "clusterrole", "half", "--verb=get,list,patch,delete",
		"--resource=rings,mutatingwebhookconfigurations,configmaps,secrets,deployments")
	kubectl(t, c, "", "create", "clusterrolebinding", "half", "--clusterrole=half", "--user=half")
	u.await("cleanup --dry-run --as half "+s.Name, 0)
	interrupted, out := u.start("cleanup", s.Name, "--yes", "--as", "half")
	out.await(t, "Deleted MutatingWebhookConfiguration")
	testbed.Must(t, interrupted.Process.Signal(os.Interrupt))
	if interrupted.Wait() == nil {
		t.Error("an interrupted cleanup reported success")
	}
	u.run("cleanup", s.Name, "--yes", "--as", "half").want(1, "could not unstamp", "deployments/status", "run this again")
	if s.Ring().DeletionTimestamp == nil {
		t.Error("the Ring is not being deleted")
	}
	u.run("cleanup", s.Name, "--yes").want(0, "objects of deployments.apps", "Deleted Ring "+s.Name)
	wantClean(t, s)
	s.AwaitGone(doomed)
	reread(t, c, web, config, credited)
	if web.Labels["other.example/partition"] != "7" || fmt.Sprint(web.Finalizers) != "[example.com/mine]" ||
		credited.Annotations[v1alpha1.AnnotationCreatedBy] != "admin" {
		t.Errorf("something that should stay is gone:\n%s", everything(t, s))
	}
	testbed.Equal(t, "the references that are left", len(config.OwnerReferences), 0)

	dropped.Patch(unlabelled, `{"metadata":{"labels":{"example.com/dropped":null}}}`)
	testbed.Equal(t, "a shard label that is dropped in the outage", unlabelled.Labels["example.com/dropped"], "")
	u.run("cleanup", dropped.Name, "--yes").want(0)
	reread(t, c, unlabelled)
	testbed.Equal(t, "the labels after its cleanup", fmt.Sprint(unlabelled.Labels), "map[example.com/dropped:b]")

	t.Log("with the CRD gone")
	for _, scope := range []*testbed.Scope{lost, named} {
		scope.Patch(scope.Ring(), `{"metadata":{"finalizers":null}}`)
	}
	kubectl(t, c, "", "delete", "crd", "rings.signet.dev")
	foreign := &admissionregistrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "foreign.signet.dev"},
	}
	lookalike := configMap(lost, "lookalike", "a.b.signet.dev/partition", "1", v1alpha1.LabelPaused, "true")
	s.Create(foreign, lookalike)
	u.run("explain", "deploy/web", "-n", lost.Name).want(3, "Run kubectl signet cleanup "+lost.Name)
	u.run("cleanup", lost.Name, "--yes", "--as", "half").want(1, "Could not search")
	u.run("cleanup", lost.Name, "--yes").want(0, "what is left of Ring "+lost.Name)
	if all := everything(t, lost); strings.Contains(all, lost.Name+".signet.dev/") {
		t.Errorf("stamps remain:\n%s", all)
	}
	u.run("cleanup", "--all", "--yes").want(0, "Unstamped 1 object of configmaps")
	reread(t, c, foreign, lookalike, sharded)
	if got := fmt.Sprint(sharded.Labels, sharded.Finalizers,
		len(lookalike.Labels)); got != "map[example.com/shard:a] [example.com/operator] 2" {
		t.Errorf("the shard's labels and finalizers, and the lookalike's labels, are %s", got)
	}
	u.run("cleanup", "--all").want(0, "Found no Ring, webhook configuration or stamp")
}

func reread(t *testing.T, c *testbed.Cluster, objects ...client.Object) {
	t.Helper()
	for _, obj := range objects {
		testbed.Must(t, c.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), obj))
	}
}
