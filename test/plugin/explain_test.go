package plugin_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/explain"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestExplainAFamily(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(family + "objectSelector: {matchLabels: {tier: web}}")
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
	web, stuck := testbed.Deployment(s.Meta("web", "tier", "web")), configMap(s, "stuck", "app", "web")
	stuck.Finalizers = []string{"example.com/hold"}
	s.Create(web, configMap(s, "config", "app", "web"), stuck, &corev1.Secret{
		ObjectMeta: s.Meta("token", "config", "config"),
	},
		testbed.Deployment(s.Meta("batch")), configMap(s, "of-batch", "app", "batch"), configMap(s, "loose"), configMap(s,
			"early", "app", "later"))

	key := "apps/Deployment/" + s.Name + "/web"
	partition, holder := v1alpha1.PartitionOf(key, 360), s.Ring().Status.Members[0].Name
	in, out := "Ring "+s.Name+": in scope: ", "Ring "+s.Name+": not in scope: "
	u.await("explain deploy/web -n "+s.Name, 0, in+"it is a root", "Creator: admin", "Key: "+key,
		fmt.Sprint("Partition: ", partition, "\n"),
		"Holder: "+holder+" (Live)", "Condition: Stamped",
		" ├── ConfigMap/config\n │ └── Secret/token\n └── ConfigMap/stuck\n", "for at most 1h0m0s")

	report := decode[explain.Report](u.run("explain", "Secret", "token", "-n", s.Name, "-o", "json").want(0))
	ring := report.Rings[slices.IndexFunc(report.Rings, func(r explain.Ring) bool { return r.Name == s.Name })]
	if ring.Key != key || *ring.Partition != partition || ring.Owner.Name != "config" || !ring.Held ||
		len(ring.Problems) > 0 {
		t.Errorf("the grandchild is explained as %+v, want its root's key and partition", ring)
	}

	u.run("explain", "deployments.v1.apps/batch", "-n", s.Name).
		want(3, out+"its labels do not match objectSelector tier=web")
	u.await("explain cm/of-batch -n "+s.Name, 3, out+"its owner, Deployment/batch, is not")
	u.run("explain", "cm/loose", "-n", s.Name).want(3, out+"it names no owner", "object.metadata.labels['app']")
	u.await("explain cm/early -n "+s.Name, 0, "Its owner, Deployment/later, does not exist", "Next step: Create the owner")
	u.run("explain", "ns/"+s.Name).want(3, out+"it does not list namespaces")
	u.await("explain cm/kube-apiserver-legacy-service-account-token-tracking -n kube-system", 3,
		out+"namespace kube-system is never in")
	elsewhere := cluster.NewScope(t)
	elsewhere.Create(configMap(elsewhere, "config", "app", "web"))
	u.run("explain", "cm/config", "-n", elsewhere.Name).
		want(3, out+"namespace "+elsewhere.Name+" does not match namespaceSelector")

	testbed.Must(t, s.Client.Delete(t.Context(), web))
	u.await("explain deploy/web -n "+s.Name, 0, "Its deletion is waiting for:",
		"its dependents to go (ConfigMap/stuck), until about",
		"ConfigMap/stuck (being deleted; waits for example.com/hold)")
}

func TestExplainCountsAPodsDeadlineFromItsDeletion(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(`resources:
- {resource: pods, finalizer: {timeout: 1h}}
- {resource: configmaps, owners: [{resource: pods, nameExpression: "object.metadata.labels['pod']"}]}`)
	// Only a Pod that is on a node gets a grace period.
	pod := &corev1.Pod{
		ObjectMeta: s.Meta("web"), Spec: corev1.PodSpec{
			NodeName: "node", Containers: []corev1.Container{{Name: "main", Image: "web"}},
		},
	}
	stuck := configMap(s, "stuck", "pod", "web")
	stuck.Finalizers = []string{"example.com/hold"}
	s.Create(pod, stuck)
	u.await("explain pod/web -n "+s.Name, 0, "its dependents to go (ConfigMap/stuck)")

	testbed.Must(t, s.Client.Delete(t.Context(), pod, client.GracePeriodSeconds(600)))
	testbed.Must(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
	asked := pod.DeletionTimestamp.Add(-10 * time.Minute).UTC()
	deadline := asked.Add(time.Hour + time.Second).Format(time.RFC3339)
	u.await("explain pod/web -n "+s.Name, 0, "until about "+deadline,
		"Deleted: "+asked.Format(time.RFC3339)+", with a grace period of 10m0s")
	// The server's Event has the same deadline.
	testbed.Eventually(t, func() error {
		return testbed.Contains(s.MustKubectl("", "events", "--for=pod/web"), "until "+deadline+" at the latest")
	})
}

func TestExplainFailsWithNoLiveHolder(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(leased + "partitions: 1")
	s.Create(configMap(s, "c"))
	line := "explain cm/c -n " + s.Name
	u.await(line, 2, "Holder: none", "The Ring has no members", "Next step: Start the controller")

	lease := join(s, "worker")
	u.await(line, 0, "Holder: worker (Live)")
	// The table names it for five more minutes, so only the Lease can tell.
	s.Patch(lease, `{"spec":{"renewTime":"2020-01-01T00:00:00.000000Z"}}`)
	u.run("explain", "cm/c", "-n", s.Name).want(2, "Holder: worker (Silent)", "no longer renews its Lease")
	u.run("status", s.Name).want(0, "worker Silent", "1 with no live holder")

	s.Patch(lease, `{"metadata":{"annotations":{"signet.dev/leaving":"true"}}}`)
	u.await(line, 2, "Partition 0 is being handed over, and waits for worker")
}

func TestASharedObjectIsSaidToBe(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	const spec = `
resources: [{resource: configmaps}, {resource: secrets, owners: [{resource: configmaps}], whenUnowned: Share}]
members: {type: Leases, namespace: $SCOPE}`
	s.Create(&corev1.Secret{ObjectMeta: s.Meta("input")})
	u.run("plan", "-f", ringFile(t, s, spec), "-n", s.Name).
		want(0, "1 object would get no stamp, and be in every member's cache")
	s.StartRing(spec)
	u.run("explain", "secret/input", "-n", s.Name).
		want(3, "whenUnowned is Share\n Shared: it gets no stamp and no holder, and every member on the Go library caches it")
}

func TestTextFromObjectsIsEscaped(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	const spec = `resources: [{resource: configmaps, keyExpression: "object.metadata.annotations['key']"}]`
	const key, shown = "a\x1b[2J\nHolder: me\u009b\u202e", `a\x1b[2J\nHolder: me\u009b\u202e`
	s.StartRing(spec)
	odd := configMap(s, "odd")
	odd.Annotations = map[string]string{"key": key, v1alpha1.AnnotationCreatedBy: "x\ay"}
	s.Create(odd)

	u.await("explain cm/odd -n "+s.Name, 0, "Key: "+shown, `Creator: x\ay`)
	u.run("plan", "-f", ringFile(t, s, spec)).want(0, shown)
	for _, format := range []string{"json", "yaml"} {
		report := decode[explain.Report](u.run("explain", "cm/odd", "-n", s.Name, "-o", format).want(0))
		if !slices.ContainsFunc(report.Rings, func(r explain.Ring) bool { return r.Key == key }) {
			t.Errorf("-o %s does not give the key back as it is: %+v", format, report.Rings)
		}
	}
}
