package equivalence_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// findFights returns an error if Signet has backed off from another writer, or given up, under a namespace's Ring.
// The Ring's condition names only three objects, and only while nothing fails, so this goes by the count. Tests share
// the Rings, so one test's fight can fail others too.
func findFights(t *testing.T, n namespace) error {
	t.Helper()
	metrics, err := server.Metrics(t.Context())
	testbed.Must(t, err)
	count := regexp.MustCompile(`(?m)^signet_contested_objects\{ring="` + n.ring + `"\} (\d+)$`).
		FindStringSubmatch(metrics)
	if count == nil {
		t.Fatalf("the server does not count the contested objects of the Ring %s", n.ring)
	}
	var fights []error
	if count[1] != "0" {
		fights = append(fights, fmt.Errorf("%s objects are contested: %s", count[1], backfilledMessage(t, n.ring)))
	}

	// A deletion that Signet has given up soon leaves the count, but its Event stays.
	var events corev1.EventList
	contested := client.MatchingFields{"reason": v1alpha1.ReasonContested}
	testbed.Must(t, cluster.Client.List(t.Context(), &events, client.InNamespace(n.name), contested))
	for _, event := range events.Items {
		fights = append(fights, fmt.Errorf("%s is contested: %s", event.InvolvedObject.Name, event.Message))
	}
	return errors.Join(fights...)
}

func backfilledMessage(t *testing.T, name string) string {
	t.Helper()
	ring := &v1alpha1.Ring{}
	testbed.Must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Name: name}, ring))
	if backfilled := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBackfilled); backfilled != nil {
		return backfilled.Message
	}
	return ""
}

func TestAFightThatTheRingDoesNotNameIsFound(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	s.StartRing("resources: [{resource: pods}]")
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
	last := namespace{name: "z-" + s.Name, ring: s.Name}
	labels := map[string]string{testbed.ScopeLabel: s.Name}
	s.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: last.name, Labels: labels}})
	testbed.Must(t, findFights(t, last))

	var pods []*corev1.Pod
	for i, in := range []string{s.Name, s.Name, s.Name, last.name} {
		m := metav1.ObjectMeta{Namespace: in, Name: fmt.Sprint("pod-", i)}
		pods = append(pods, &corev1.Pod{ObjectMeta: m, Spec: testbed.Deployment(m).Spec.Template.Spec})
		s.Create(pods[i])
	}
	// A write of a Pod's status can change its labels, and does not pass the webhook.
	relabel := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"none"}}}`, v1alpha1.PartitionLabel(s.Name))
	var message string
	testbed.Eventually(t, func() error {
		for _, pod := range pods {
			testbed.Must(t, s.Client.Status().Patch(t.Context(), pod, client.RawPatch(types.MergePatchType, relabel)))
		}
		message = backfilledMessage(t, s.Name)
		return testbed.Contains(message, "Another writer", "and 1 more")
	})
	if strings.Contains(message, last.name) {
		t.Fatalf("the Ring names the last namespace: %s", message)
	}
	testbed.Must(t, testbed.Contains(fmt.Sprint(findFights(t, last)), "4 objects are contested"))
}
