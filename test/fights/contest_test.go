package fights_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

type configuration = admissionregistrationv1.MutatingWebhookConfiguration

const appRing = `
resources:
- {group: apps, resource: deployments, finalizer: {}}
- resource: configmaps
  owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}]
`

func (s scope) configuration() *configuration {
	return &configuration{ObjectMeta: metav1.ObjectMeta{Name: s.Name + ".signet.dev"}}
}

// rival is another controller, which writes to one object whenever undo changes it.
type rival struct {
	writes atomic.Int32
	stop   func()
}

func startRival[T client.Object](
	s scope, list client.ObjectList, target T, write func(context.Context, T) error, undo func(T) (changed bool),
) *rival {
	ctx, cancel := context.WithCancel(s.t.Context())
	events, err := s.Client.Watch(ctx, list, client.InNamespace(target.GetNamespace()), client.MatchingFields{
		"metadata.name": target.GetName(),
	})
	testbed.Must(s.t, err)
	var running sync.WaitGroup
	r := &rival{stop: func() {
		cancel()
		running.Wait()
	}}
	s.t.Cleanup(r.stop)
	running.Go(func() {
		for event := range events.ResultChan() {
			// After a conflict, the newer version is the next event.
			if obj, ok := event.Object.(T); ok && event.Type != watch.Deleted && undo(obj) && write(ctx, obj) == nil {
				r.writes.Add(1)
			}
		}
	})
	return r
}

func (s scope) configurationRival(undo func(*admissionregistrationv1.MutatingWebhook) bool) *rival {
	update := func(ctx context.Context, config *configuration) error {
		return s.Client.Update(ctx, config, client.FieldOwner("platform"))
	}
	return startRival(s, &admissionregistrationv1.MutatingWebhookConfigurationList{}, s.configuration(), update,
		func(config *configuration) (changed bool) {
			for i := range config.Webhooks {
				changed = undo(&config.Webhooks[i]) || changed
			}
			return changed
		})
}

func (s scope) awaitContested(parts ...string) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		c := meta.FindStatusCondition(s.Ring().Status.Conditions, v1alpha1.ConditionBackfilled)
		return testbed.Contains(fmt.Sprint(c), append(parts, "Status:False", "Reason:Contested")...)
	})
	testbed.Equal(s.t, "the contested objects", s.Metric(server, "signet_contested_objects"), 1)
}

// expectFew allows for the time that the report takes on a busy machine. A loop makes hundreds.
func expectFew(t *testing.T, writes int) {
	t.Helper()
	if writes < 3 || writes > 15 {
		t.Errorf("the fight was reported after %d writes", writes)
	}
}

func TestAPlatformsTermsStayInTheConfiguration(t *testing.T) {
	s := parallelScope(t)
	ring, config := s.StartRing(appRing), s.configuration()
	term := metav1.LabelSelectorRequirement{Key: "control-plane", Operator: metav1.LabelSelectorOpDoesNotExist}
	platform := s.configurationRival(func(hook *admissionregistrationv1.MutatingWebhook) bool {
		selector := hook.NamespaceSelector
		if slices.ContainsFunc(selector.MatchExpressions,
			func(r metav1.LabelSelectorRequirement) bool { return r.Key == term.Key }) {
			return false
		}
		selector.MatchExpressions = slices.Insert(selector.MatchExpressions, 0, term)
		return true
	})
	awaitSelector := func(want string) {
		t.Helper()
		s.Await(config, func() error {
			return testbed.Contains("<"+metav1.FormatLabelSelector(config.Webhooks[len(config.Webhooks)-1].NamespaceSelector)+
				">", "<"+want+">")
		})
	}
	const excluded = "kubernetes.io/metadata.name notin (kube-node-lease,kube-system,signet-system)"
	awaitSelector("!control-plane," + excluded + "," + testbed.ScopeLabel + "=" + s.Name)

	// The Ring's own terms still come and go.
	s.Patch(ring, `{"spec":{"namespaceSelector":{"matchExpressions":[{"key":"a","operator":"DoesNotExist"}]}}}`)
	awaitSelector("!a,!control-plane," + excluded + "," + testbed.ScopeLabel + "=" + s.Name)
	s.Patch(ring, fmt.Sprintf(`{"spec":{"namespaceSelector":{"matchExpressions":null,"matchLabels":{%q:null,"b":%q}}}}`,
		testbed.ScopeLabel, s.Name))
	awaitSelector("b=" + s.Name + ",!control-plane," + excluded)
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
	testbed.Equal(t, "the platform's writes", platform.writes.Load(), 1)
}

func TestAFightOverTheConfigurationIsReported(t *testing.T) {
	t.Parallel()
	for field, undo := range map[string]func(*admissionregistrationv1.MutatingWebhook) bool{
		"timeoutSeconds": func(hook *admissionregistrationv1.MutatingWebhook) bool {
			was := *hook.TimeoutSeconds
			*hook.TimeoutSeconds = 1
			return was != 1
		},
		// Each replica's watcher of certificates writes this one too.
		"clientConfig": func(hook *admissionregistrationv1.MutatingWebhook) bool {
			was := string(hook.ClientConfig.CABundle)
			hook.ClientConfig.CABundle = []byte("theirs")
			return was != "theirs"
		},
	} {
		t.Run(field, func(t *testing.T) {
			s := parallelScope(t)
			s.StartRing(appRing)
			platform := s.configurationRival(undo)
			s.awaitContested("MutatingWebhookConfiguration "+s.configuration().Name+", webhooks."+field+", by ", "platform")
			expectFew(t, int(platform.writes.Load()))
		})
	}
}

func TestAStampThatIsUndoneIsReported(t *testing.T) {
	s := parallelScope(t)
	s.StartRing("resources: [{resource: pods}]")
	pod := &corev1.Pod{ObjectMeta: s.Meta("a"), Spec: testbed.Deployment(metav1.ObjectMeta{}).Spec.Template.Spec}
	s.Create(pod)
	right := pod.Labels[s.partition]
	// A write of a Pod's status can change its labels, and does not pass the webhook.
	throughStatus := func(ctx context.Context, pod *corev1.Pod) error {
		return s.Client.Status().Update(ctx, pod, client.FieldOwner("relabeller"))
	}
	relabeller := startRival(s, &corev1.PodList{}, pod, throughStatus, func(pod *corev1.Pod) bool {
		was := pod.Labels[s.partition]
		pod.Labels[s.partition] = "none"
		return was != "none"
	})
	s.awaitContested(fmt.Sprintf("Pod %s/a, metadata.labels[%s], by relabeller", s.Name, s.partition))
	expectFew(t, s.Metric(server, "signet_backfill_writes_total"))

	relabeller.stop()
	s.AwaitLabel(pod, s.partition, right)
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
}

// stripLabel registers a webhook that takes a label off every ConfigMap of the scope that is updated.
func (s scope) stripLabel(key string) {
	hook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(request.Body).Decode(&review) // The API server refuses an answer without the UID.
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: fmt.Appendf(nil, `[{"op":"remove","path":"/metadata/labels/%s"}]`, strings.ReplaceAll(key, "/", "~1")),
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	s.t.Cleanup(hook.Close)
	s.Create(&configuration{ObjectMeta: metav1.ObjectMeta{Name: "z-" + s.Name},
		Webhooks: []admissionregistrationv1.MutatingWebhook{{
			Name: "strip.example.com", SideEffects: new(admissionregistrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			ClientConfig: admissionregistrationv1.WebhookClientConfig{
				URL: &hook.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw}),
			},
			ObjectSelector: &metav1.LabelSelector{
				MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: metav1.LabelSelectorOpExists}},
			},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Update},
				Rule: admissionregistrationv1.Rule{
					APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"},
				},
			}},
		}}})
}

func TestAPatchWithNoEffectIsReported(t *testing.T) {
	s := parallelScope(t)
	root, dependent := testbed.Deployment(s.Meta("a")), &corev1.ConfigMap{ObjectMeta: s.Meta("a", "app", "a")}
	s.Create(root, dependent)
	s.stripLabel(s.partition)
	testbed.Eventually(t, func() error {
		probe := &corev1.ConfigMap{ObjectMeta: s.Meta("a", "app", "a", s.partition, "1")}
		testbed.Must(t, s.Client.Update(t.Context(), probe, client.DryRunAll))
		return testbed.Contains(fmt.Sprint(probe.Labels), "map[app:a]")
	})

	s.StartRing(appRing)
	s.awaitContested(fmt.Sprintf("ConfigMap %s/a, metadata.labels[%s]", s.Name, s.partition))
	expectFew(t, s.Metric(server, "signet_backfill_writes_total"))
	// The owner does not wait for a fight that is lost.
	s.AwaitLabel(root, s.partition,
		fmt.Sprint(v1alpha1.PartitionOf("apps/Deployment/"+s.Name+"/a", v1alpha1.DefaultPartitions)))
}

func TestAConditionThatIsWipedIsReported(t *testing.T) {
	s := parallelScope(t)
	s.StartRing("resources: [{resource: services}]")
	service := &corev1.Service{ObjectMeta: s.Meta("a"), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	s.Create(service)
	update := func(ctx context.Context, service *corev1.Service) error {
		return s.Client.Status().Update(ctx, service, client.FieldOwner("operator"))
	}
	operator := startRival(s, &corev1.ServiceList{}, service, update, func(service *corev1.Service) bool {
		was := len(service.Status.Conditions)
		service.Status.Conditions = []metav1.Condition{
			{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Ready", LastTransitionTime: metav1.Now()},
		}
		return was != 1
	})
	s.awaitContested(fmt.Sprintf("Service %s/a, status.conditions, by operator", s.Name), "reportWith: Events")
	expectFew(t, int(operator.writes.Load()))
}

func TestAConfigurationThatIsDeletedIsReported(t *testing.T) {
	s := parallelScope(t)
	s.StartRing(appRing)
	remove := func(ctx context.Context, config *configuration) error { return s.Client.Delete(ctx, config) }
	pruner := startRival(s, &admissionregistrationv1.MutatingWebhookConfigurationList{}, s.configuration(), remove,
		func(*configuration) bool { return true })
	s.awaitContested(s.configuration().Name + ", its creation")
	s.AwaitCondition(v1alpha1.ConditionReachable, v1alpha1.ReasonNotCalled)
	expectFew(t, int(pruner.writes.Load()))
}
