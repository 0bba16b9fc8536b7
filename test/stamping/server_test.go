package stamping

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func (s scope) configuration() *admissionregistrationv1.MutatingWebhookConfiguration {
	return &admissionregistrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name + ".signet.dev"},
	}
}

func TestTheConfigurationComesBack(t *testing.T) {
	s := parallelScope(t)
	ring, config := s.StartRing(appRing), s.configuration()
	s.AwaitLabel(config, v1alpha1.LabelRing, s.Name)
	testbed.Equal(t, "the owner", metav1.IsControlledBy(config, ring), true)
	original := config.DeepCopy()
	restored := func() {
		t.Helper()
		s.Await(config, func() error {
			if !equality.Semantic.DeepEqual(config.Webhooks, original.Webhooks) || config.Labels[v1alpha1.LabelRing] != s.Name {
				return fmt.Errorf("the configuration is %v", config)
			}
			return nil
		})
	}

	testbed.Must(t, s.Client.Delete(t.Context(), config))
	restored()

	// A guard reaches every namespace, so breaking one would fail the tests that run beside this one.
	stamping := &config.Webhooks[slices.IndexFunc(config.Webhooks, func(h admissionregistrationv1.MutatingWebhook) bool {
		return !strings.HasPrefix(h.Name, "guard.")
	})]
	config.Labels, stamping.ClientConfig.CABundle, stamping.MatchConditions = nil, []byte("junk"), nil
	config.Webhooks = append(config.Webhooks, *config.Webhooks[1].DeepCopy())
	config.Webhooks[len(config.Webhooks)-1].Name = "added.example.com"
	testbed.Must(t, s.Client.Update(t.Context(), config))
	restored()

	for _, owner := range []string{s.Name, "no-such-ring"} {
		stray := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{
			GenerateName: "stray-", Labels: map[string]string{v1alpha1.LabelRing: owner},
		}}
		s.Create(stray)
		s.AwaitGone(stray)
	}

	testbed.Must(t, s.Client.Delete(t.Context(), ring))
	s.AwaitGone(config, ring)
}

func TestAnOutageAndAChangeOfLeader(t *testing.T) {
	ignore, fail := newScope(t), newScope(t)
	ignore.StartRing(appRing)
	fail.StartRing(appRing + "failurePolicy: Fail")
	existing := testbed.Deployment(fail.Meta("existing"))
	fail.Create(existing)

	// A follower provisions nothing, or the URL would be its own.
	follower, err := cluster.StartServer(t.Context())
	testbed.Must(t, err)
	fail.AwaitMembers(2)
	config := fail.configuration()
	fail.Await(config, func() error {
		return testbed.Contains(*config.Webhooks[0].ClientConfig.URL, server.WebhookAddress)
	})
	if metrics, err := follower.Metrics(t.Context()); err != nil ||
		strings.Contains(metrics, "signet_provisioning_passes_total") {
		t.Errorf("the follower provisions, or has no metrics: %v", err)
	}
	testbed.Must(t, server.Stop())
	fail.Await(config, func() error {
		return testbed.Contains(*config.Webhooks[0].ClientConfig.URL, follower.WebhookAddress)
	})
	testbed.Must(t, follower.Stop())
	for line := range strings.Lines(server.Log() + follower.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("this log line is not JSON: %s", line)
		}
	}

	root, dependent := testbed.Deployment(ignore.Meta("a")), &corev1.ConfigMap{ObjectMeta: ignore.Meta("a", "app", "a")}
	ignore.Create(dependent, root)
	testbed.Equal(t, "the labels in an outage", len(root.Labels), 0)
	testbed.Must(t, testbed.Contains(fmt.Sprint(fail.Client.Create(t.Context(), testbed.Deployment(fail.Meta("a")))),
		"failed calling webhook"))
	fail.Patch(existing, `{"spec":{"replicas":2}}`)
	testbed.Must(t, fail.Client.Delete(t.Context(), existing))
	testbed.Must(t, ignore.Client.Delete(t.Context(), ignore.configuration(),
		client.PropagationPolicy(metav1.DeletePropagationBackground)))

	server, err = cluster.StartServer(t.Context(), "--leader-elect=false")
	testbed.Must(t, err)
	leader := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: testbed.Namespace, Name: "signet-leader"}}
	ignore.Await(leader, func() error { return testbed.Contains(leader.Spec.String(), "unelected") })
	ignore.AwaitLabel(root, ignore.partition, ignore.deploymentPartition("a"))
	ignore.AwaitLabel(dependent, ignore.owner, string(root.UID))
	testbed.Equal(t, "the finalizers and the creator", fmt.Sprint(root.Finalizers, root.Annotations),
		"["+ignore.finalizer+"] map[]")
	ignore.AwaitLabel(ignore.configuration(), v1alpha1.LabelRing, ignore.Name)
	fail.AwaitGone(existing)
}
