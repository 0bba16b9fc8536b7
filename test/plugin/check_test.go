package plugin_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/check"
	"github.com/signet-k8s/signet/internal/plugin/status"
	"github.com/signet-k8s/signet/test/policy"
	"github.com/signet-k8s/signet/test/testbed"
)

// patiently is used up only by a failure. The default wait would make these tests depend on the machine's load.
const patiently = "--wait=1m"

func TestCheckWaitsForANewRing(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.Create(testbed.Deployment(s.Meta("web")), configMap(s, "config", "app", "web"))
	s.Grant(s.ParseRing(family).Spec.Resources...)
	s.CreateRing(family)
	u.run("check", s.Name, patiently).want(0, "leads, in namespace signet-system", "OK reachability", "OK rights",
		"1 member with a live Lease", "2 objects in scope, and none waits for Signet", "All is well.")

	s.EditRing(family + "failurePolicy: Fail")
	report := decode[check.Report](u.run("check", "ring/"+s.Name, patiently, "-o", "json").want(0))
	if !report.Healthy || slices.ContainsFunc(report.Rings[0].Findings, func(f check.Finding) bool {
		return f.Result != check.OK
	}) {
		t.Errorf("after an edit: %+v", report)
	}

	u.run("check", "absent").want(1, `there is no Ring "absent"`)
	u.run("check", "--wait=-1s").want(1, "must not be negative")
	u.run("check", "--help").want(0, "Examples:")
	u.run("__complete", "check", "checkwaits").want(0, s.Name)
}

func TestCheckNamesMissingRightsAndTheirCure(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.CreateRing("resources: [{resource: podtemplates}]")
	s.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonMissingRights)
	u.run("check", s.Name, "--wait=0").
		want(1, "Problem rights", "on podtemplates", "kubectl get ring "+s.Name+" -o yaml | kubectl signet rbac -f -")

	roles := u.piping(kubectl(t, cluster, "", "get", "ring", s.Name, "-o", "yaml")).run("rbac", "-f", "-").want(0)
	kubectl(t, cluster, roles.stdout, "apply", "-f", "-")
	u.run("check", s.Name, patiently).want(0)
}

func TestCheckFindsMembersThatDoNotServe(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	line := "check --wait=0 " + s.Name
	s.StartRing(leased)
	u.await(line, 1, "NoMembers", "Next step: Start the controller, which must keep its Lease in namespace "+s.Name)
	lease := join(s, "worker")
	u.await(line, 0)

	s.Patch(lease, fmt.Sprintf(`{"metadata":{"annotations":{%q:"It cannot list secrets"}}}`, v1alpha1.AnnotationProblem))
	u.run(strings.Fields(line)...).
		want(1, "Problem members worker cannot serve: It cannot list secrets", "Next step: Fix what the member reports")
	s.Patch(lease, fmt.Sprintf(`{"metadata":{"annotations":{%q:null}},"spec":{"renewTime":"2020-01-01T00:00:00.000000Z"}}`,
		v1alpha1.AnnotationProblem))
	u.run(strings.Fields(line)...).want(1, "1 member with no live Lease: worker")
}

func TestCheckFindsStuckObjects(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	locked, moving, held := configMap(s, "locked"), configMap(s, "moving", "team", "red"), configMap(s, "held")
	s.Create(locked, moving, held)
	policy.Enforce(t, s,
		`{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps], resourceNames: [locked]}`,
		`{expression: "false"}`, func() error { return s.Client.Update(t.Context(), locked, client.DryRunAll) })
	s.StartRing(strings.Replace(leased, "configmaps",
		`configmaps, keyExpression: "object.metadata.labels['team']", finalizer: {name: example.com/operator, timeout: 1s}`,
		1))
	join(s, "deaf")
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
	awaitStamps(s, moving, held)
	s.Patch(moving, `{"metadata":{"labels":{"team":"blue"}}}`)
	testbed.Must(t, s.Client.Delete(t.Context(), held))

	u.await("check --wait=1s "+s.Name, 1, "Backfilled is False (Failing)",
		"1 object with stamps missing or out of date: ConfigMap/locked in "+s.Name,
		"1 object with a drain that the holder has not answered: ConfigMap/moving in "+s.Name,
		"1 object deleted, and held past the finalizer's timeout: ConfigMap/held in "+s.Name)
	report := decode[check.Report](u.run("check", s.Name, "--wait=0", "-o", "yaml").want(1))
	if report.Healthy || slices.ContainsFunc(report.Rings[0].Findings, func(f check.Finding) bool {
		return f.Result == check.Problem && f.NextStep == ""
	}) {
		t.Errorf("want an unhealthy report with a next step for each problem: %+v", report)
	}
	u.run("check", s.Name, "--wait=0", "-n", "default").
		want(1, "0 objects in scope in namespace default, and none waits for Signet")
}

func TestCheckNeverTakesWhatItMayNotReadForWell(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(leased)
	join(s, "worker")
	viewer, reader, ringsOnly := s.Name+"-viewer", s.Name+"-reader", s.Name+"-rings"
	kubectl(t, cluster, "", "create", "clusterrolebinding", viewer, "--clusterrole=signet-viewer", "--user="+viewer)
	for name, resources := range map[string]string{
		ringsOnly: "rings", reader: "rings,leases,namespaces,configmaps,mutatingwebhookconfigurations",
	} {
		kubectl(t, cluster, "", "create", "clusterrole", name, "--verb=get,list", "--resource="+resources)
		kubectl(t, cluster, "", "create", "clusterrolebinding", name, "--clusterrole="+name, "--user="+name)
	}
	line := "check --wait=0 " + s.Name + " --as "

	u.await(line+reader, 0, "All is well.")
	u.await(line+viewer, 1, "leads, in namespace signet-system", "OK reachability",
		"Could not tell whether the webhook configuration is in place",
		"Could not tell whether the members are alive", "Could not tell whether objects are stuck",
		"Could not tell 3 things, so all may not be well")
	u.await(line+ringsOnly, 1, "Could not tell whether a server is running", "Unknown reachability", "may be stale")
	u.run("status", s.Name, "--as", ringsOnly).want(0, "Cannot tell whether a Signet server is running")
	u.run("check", "--as", "nobody").want(1, "Could not tell how the Rings are", "Ask for that right")
}

// TestCheckFollowsTheServer has a cluster of its own, since it stops the server and removes its parts.
func TestCheckFollowsTheServer(t *testing.T) {
	t.Parallel()
	c, err := testbed.Start(t.Context(), testbed.Options{})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, c.Stop()) })
	s, u := c.NewScope(t), user{t: t, kubeconfig: c.Kubeconfig}
	const now = "--wait=0"
	u.run("check", now).want(1, "No Signet server is running: no namespace has the Lease signet-leader",
		"Next step: Start the server")

	t.Log("with a server that holds no election, and whose webhook's address is another's")
	stranger := httptest.NewUnstartedServer(http.NotFoundHandler())
	stranger.Config.ErrorLog = log.New(io.Discard, "", 0)
	stranger.StartTLS()
	defer stranger.Close()
	server, err := c.StartServer(t.Context(), "--leader-elect=false", "--webhook-url="+stranger.URL)
	testbed.Must(t, err)
	u.run("check", patiently).want(0, "leads", "there is no Ring yet", "All is well")
	s.StartRing(
		"resources: [{resource: configmaps}]\nmembers: {type: Named, label: example.com/shard, names: " +
			"[a]}\nfailurePolicy: Fail",
	)
	s.AwaitCondition(v1alpha1.ConditionReachable, v1alpha1.ReasonCallFailed)
	u.run("check", now).want(1, "Problem reachability", "x509", "port 9443")
	testbed.Must(t, server.Stop())
	u.run("check", now).want(1, "signet-system/signet-leader was released")

	t.Log("with a server that is killed while every condition is true")
	server, err = c.StartServer(t.Context(), "--lease-duration=6s")
	testbed.Must(t, err)
	u.run("check", patiently).want(0, "OK reachability", "Skipped members")
	server.Kill()
	u.run("check", "--wait=4s").want(1, "has not been renewed since", "every condition is stale", "Unknown reachability",
		"kubectl delete mutatingwebhookconfiguration "+s.Name+".signet.dev")
	u.await("status", 0, "No Signet server is running", "every condition is stale", "Ready True (stale)")

	t.Log("with a server that does not probe")
	ring := s.Ring()
	meta.RemoveStatusCondition(&ring.Status.Conditions, v1alpha1.ConditionReachable)
	testbed.Must(t, c.Client.Status().Update(t.Context(), ring))
	leader := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: testbed.Namespace, Name: "signet-leader"}}
	s.Patch(leader, `{"spec":{"leaseDurationSeconds":3600}}`)
	u.run("check", now).want(0, "Skipped reachability Could not tell whether the API server reaches the webhook")

	t.Log("with the server's Lease, and then the webhook configuration, gone")
	testbed.Must(t, c.Client.Delete(t.Context(), leader))
	u.run("check", now).want(1, "there is no Lease signet-leader in namespace signet-system",
		"kubectl signet cleanup --all")
	u.run("status", "--server-namespace=deleted").
		want(0, "there is no Lease signet-leader in namespace deleted", "(stale)")
	kubectl(t, c, "", "delete", "mutatingwebhookconfiguration", s.Name+".signet.dev")
	u.run("check", now).want(1, "no namespace has the Lease", "webhook configuration "+s.Name+".signet.dev is missing")
	report := decode[status.Report](u.run("status", "-o", "json").want(0))
	if report.Server.State != "Gone" || !report.Rings[0].Stale ||
		!meta.IsStatusConditionTrue(report.Rings[0].Conditions, v1alpha1.ConditionReady) {
		t.Errorf("got %+v, want no server, and a Ring that is ready but stale", report)
	}

	t.Log("with nothing left but a webhook configuration")
	s.Patch(ring, `{"metadata":{"finalizers":null}}`)
	kubectl(t, c, "", "delete", "crd", "rings.signet.dev")
	s.Create(&admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{
		Name: "old.signet.dev", Labels: map[string]string{v1alpha1.LabelRing: "old"},
	}})
	u.await("check", 1, "Signet is not installed", "old.signet.dev has no Ring", "kubectl signet cleanup old")
}
