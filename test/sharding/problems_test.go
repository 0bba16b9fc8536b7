package sharding

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/policy"
	"github.com/signet-k8s/signet/test/testbed"
)

const notServingMetric = "signet_ring_members_not_serving"

// awaitNotServing waits until the Ring reports a member, in words that have all those parts.
func (s scope) awaitNotServing(parts ...string) (text string) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		text = message(s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonMemberNotServing),
			v1alpha1.ConditionAssigned)
		return testbed.Contains(text, parts...)
	})
	return text
}

func (s scope) awaitNotServingMetric(want int) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		if got := s.Metric(server, notServingMetric); got != want {
			return fmt.Errorf("%s is %d, want %d", notServingMetric, got, want)
		}
		return nil
	})
}

// grant sets the rights of the scope's user: those of a member, with these verbs on ConfigMaps.
func (s scope) grant(verbs string) {
	s.t.Helper()
	s.MustKubectl(fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [
  {apiGroups: [signet.dev], resources: [rings], verbs: [list, watch]},
  {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]},
  {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, patch]},
  {apiGroups: [""], resources: [configmaps], verbs: [%s]}]}`, s.Name, verbs), "apply", "-f-")
	for _, verb := range []string{"get", "list", "patch"} {
		testbed.Eventually(s.t, func() error {
			if _, err := s.Kubectl(s.t.Context(), "", "auth", "can-i", verb, "configmaps", "--as",
				s.Name); (err == nil) != strings.Contains(verbs, verb) {
				return fmt.Errorf("the right to %s has not changed", verb)
			}
			return nil
		})
	}
}

const allVerbs = "get, list, watch, patch"

// startAsUser runs replica a under the rights that grant sets. It notes each request that is forbidden.
func (s scope) startAsUser(log *journal) *replica {
	s.t.Helper()
	s.Create(&rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: s.Name},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: s.Name}},
	})
	s.grant(allVerbs)
	credentials, err := s.User(s.Name)
	testbed.Must(s.t, err)
	a := s.newReplica("a", credentials, ctrl.Options{})
	a.network = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err == nil && response.StatusCode == http.StatusForbidden {
			log.add("forbidden")
		}
		return response, err
	}
	s.join(a, shard.Options{})
	s.addController(a, log.record)
	return s.run(a)
}

// requireHandedOver waits until b has every partition, and requires that to last while a goes on failing.
func (s scope) requireHandedOver(a, b *replica, log *journal, failure string) {
	s.t.Helper()
	s.awaitRow(b.LeaseName(), "0-11", "")
	s.awaitRow(a.LeaseName(), "", "")
	s.awaitNotServingMetric(1)
	epoch := s.Ring().Status.Epoch
	log.await(s.t, failure, log.count(failure)+4)
	testbed.Equal(s.t, "the epoch", s.Ring().Status.Epoch, epoch)
}

func (s scope) awaitRecovery(replicas ...*replica) {
	s.t.Helper()
	s.settle(replicas...)
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
	s.awaitNotServingMetric(0)
}

func TestAMemberThatMayNotList(t *testing.T) {
	s, log := startRing(t), &journal{}
	a, b, c := s.startAsUser(log), s.start("b", shard.Options{}, log.record), s.start("c", shard.Options{}, log.record)
	s.settle(a, b, c)
	s.grant("get, watch, patch")
	testbed.Must(t, c.stop())
	s.awaitNotServing(a.LeaseName() + ": Cannot list configmaps: the request is forbidden")
	s.requireHandedOver(a, b, log, "forbidden")
	s.grant(allVerbs)
	s.awaitRecovery(a, b)
}

func TestAMemberThatMayNotAnswerDrains(t *testing.T) {
	s, log := startRing(t), &journal{}
	objects := s.fill()
	a, b := s.startAsUser(log), s.start("b", shard.Options{}, log.record)
	s.settle(a, b)
	s.grant("get, list, watch")
	for p := range a.Partitions().All() {
		next := (p + 1) % partitions
		s.rekey(objects[p], next)
		s.awaitNotServing("Cannot patch configmaps to answer drains")
		s.AwaitLabel(objects[p], s.partition, fmt.Sprint(next))
		break
	}
	s.requireHandedOver(a, b, log, "forbidden")
	s.grant(allVerbs)
	s.awaitRecovery(a, b)
}

func TestAMemberThatCannotTellADeletionFromAMove(t *testing.T) {
	s, log := startRing(t), &journal{}
	doomed, a := s.fill()[0], s.startAsUser(log)
	log.await(t, "a saw 0", 1)
	s.grant("list, watch, patch")
	testbed.Must(t, s.Client.Delete(t.Context(), doomed))
	s.awaitNotServing("Cannot get a ConfigMap: the request is forbidden")
	s.grant(allVerbs)
	s.awaitRecovery(a)
	log.await(t, "a missed 0", 1)
}

func TestAMemberWhoseVersionIsRetired(t *testing.T) {
	t.Parallel()
	s := newScope(t)
	group := s.Name + ".example.com"
	serveV1 := func(served bool) {
		s.MustKubectl(fmt.Sprintf(`
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%[1]s}, spec: {
  group: %[1]s, scope: Namespaced, names: {plural: widgets, kind: Widget}, versions: [
  {name: v1, served: %[2]t, storage: false, schema: {openAPIV3Schema: {type: object}}},
  {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, group, served),
			"apply", "-f-")
	}
	serveV1(true)
	s.StartRing(ringSpec + "- {resource: widgets, group: " + group + "}")
	a := s.start("a", shard.Options{}, (&journal{}).record)
	s.settle(a)
	widgets := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: group + "/v1", Kind: "WidgetList"}}
	s.awaitCached(a, widgets, nil)

	serveV1(false)
	s.awaitNotServing("widgets." + group + ": the version that the member uses is not served")
	serveV1(true)
	s.awaitRecovery(a)
}

func TestARingGainsAKindThatItsMemberMayNotRead(t *testing.T) {
	s, log := startRing(t), &journal{}
	a := s.startAsUser(log)
	s.settle(a)
	s.Grant(v1alpha1.Resource{Resource: "podtemplates"})
	s.EditRing(ringSpec + "- {resource: podtemplates}")
	s.awaitNotServing("Cannot list podtemplates for drains")
	s.awaitRow(a.LeaseName(), "0-11", "")
	s.EditRing(ringSpec)
	s.awaitRecovery(a)
}

func TestAMemberWhoseWatchKeepsFailing(t *testing.T) {
	for resource, want := range map[string]string{"secrets": "Cannot watch secrets", "rings": "Cannot watch the Ring"} {
		t.Run(resource, func(t *testing.T) {
			s, log := startRing(t), &journal{}
			connected, cut := context.WithCancel(t.Context())
			defer cut()
			var mended atomic.Bool
			a := s.startBehind(shard.Options{}, log,
				func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
					query := request.URL.Query()
					switch {
					case !is(request, http.MethodGet, resource) || !query.Has("watch") ||
						strings.Contains(query.Get("labelSelector"), s.drain) || mended.Load():
						return next.RoundTrip(request)
					case connected.Err() == nil:
						return next.RoundTrip(until(connected, request))
					}
					const failure = `{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","status":"Failure",` +
						`"message":"cannot convert hunter2","code":500}}`
					return &http.Response{
						StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}},
						Body: io.NopCloser(strings.NewReader(failure)),
					}, nil
				})
			s.settle(a)
			cut()
			if text := s.awaitNotServing(want, "500"); strings.Contains(text, "hunter2") {
				t.Errorf("the Ring quotes the error: %s", text)
			}
			mended.Store(true)
			s.awaitRecovery(a)
		})
	}
}

func TestAProblemWrittenByHand(t *testing.T) {
	s := startRing(t)
	a, b := s.lease("a", 300), s.lease("b", 300)
	a.Annotations = map[string]string{v1alpha1.AnnotationProblem: "The disk\nis \x1bfull" + strings.Repeat("!", 10_000)}
	b.Annotations = map[string]string{v1alpha1.AnnotationProblem: "So is mine"}
	s.Create(a)
	s.awaitRow("a", "0-11", "")
	s.Create(b)
	if text := s.awaitNotServing("a: The disk is ?full!", "b: So is mine"); len(text) > 400 {
		t.Errorf("the message has %d bytes", len(text))
	}
	s.awaitNotServingMetric(2)
	s.awaitRow("a", "0-11", "")

	s.Patch(b, `{"metadata":{"annotations":{"signet.dev/problem":null}}}`)
	s.awaitRow("a", "", "0-11")
	testbed.Equal(t, "b's partitions before a has let go", rowOf(s.Ring(), "b").Partitions, "")
	s.answer(a, s.Ring().Status.Epoch, "")
	s.awaitRow("b", "0-11", "")
	s.answer(b, s.Ring().Status.Epoch, "0-11")
	s.Patch(a, `{"spec":{"holderIdentity":null}}`)
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
}

func TestAFenceThatIsRefused(t *testing.T) {
	s := startRing(t)
	removePolicy := policy.Enforce(t, s.Scope,
		"{apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [leases]}",
		`{expression: "has(object.spec.holderIdentity)"}`,
		func() error {
			return s.Client.Create(t.Context(), &coordinationv1.Lease{ObjectMeta: s.Meta("probe")}, client.DryRunAll)
		})
	s.Create(s.lease("dead", 1))
	s.awaitNotServing("dead: Its Lease has run out")
	removePolicy()
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonNoMembers)
}

func TestTheBuiltinMemberReportsAProblem(t *testing.T) {
	t.Parallel()
	s := newScope(t)
	s.StartRing("resources: [{resource: limitranges}]")
	s.AwaitMembers(1)
	// No other test gives the server rights on ResourceQuotas.
	s.EditRing("resources: [{resource: limitranges}, {resource: resourcequotas}]")
	s.awaitNotServing("Cannot list resourcequotas for drains: the request is forbidden")
	s.Grant(v1alpha1.Resource{Resource: "resourcequotas"})
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
}
