package plugin_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/test/testbed"
)

func awaitShares(t *testing.T, s *testbed.Scope, want string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		shares := map[string]int{}
		for _, row := range table.Read(&s.Ring().Status).Rows {
			shares[row.Name] = row.Partitions.Len()
		}
		return testbed.Contains(fmt.Sprint(shares), want)
	})
}

func TestACordonOutlastsARestartOfTheMember(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(leased + "partitions: 4")
	inPod := fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.AnnotationPod, s.Name)
	first := join(s, "first")
	s.Patch(first, inPod)
	awaitShares(t, s, "map[first:4]")
	u.run("cordon", "first", "--ring", s.Name).want(1, "no other member", "--force")
	u.run("cordon", "frist", "--ring", s.Name).want(1, `is named "frist"`, "The members are: first")

	other := join(s, "other")
	awaitShares(t, s, "map[first:2 other:0]")
	u.run("cordon", "first", "--ring", s.Name).want(0, "first is cordoned in Ring "+s.Name)
	u.run("cordon", s.Name).want(0, "is already cordoned in Ring "+s.Name)
	awaitShares(t, s, "map[first:0 other:0]") // It has yet to let go.
	letGo(s, first)
	awaitShares(t, s, "other:4")

	s.Patch(first, `{"spec":{"holderIdentity":null}}`)
	second := join(s, "second")
	s.Patch(second, inPod)
	u.await("status "+s.Name, 0, "second Live,Cordoned", "These members get no share: second")
	letGo(s, other)
	letGo(s, second)
	awaitShares(t, s, "other:4 second:0")
	testbed.Must(t, testbed.Contains(u.run("check", s.Name, "--wait=0").stdout, "kubectl signet uncordon"))

	u.run("uncordon", second.Name, "--ring", s.Name).want(0, "second is uncordoned")
	awaitShares(t, s, "other:2")
	ring := s.Ring()
	testbed.Equal(t, "the annotation", ring.Annotations[v1alpha1.AnnotationCordoned], "")
	testbed.Equal(t, "the condition", meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionCordoned), nil)
}

func TestACordonedShardsObjectsMove(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(`
resources: [{resource: configmaps}]
members: {type: Named, label: example.com/$SCOPE, names: [a, b]}
`)
	obj, label := configMap(s, "c"), "example.com/"+s.Name
	s.Create(obj)
	awaitStamps(s, obj)
	from := obj.Labels[label]
	to := map[string]string{"a": "b", "b": "a"}[from]
	u.run("cordon", from, "--ring", s.Name).want(0)
	s.AwaitLabel(obj, label, to)
	u.run("cordon", to, "--ring", s.Name).want(1, "no other member")
	u.run("cordon", to, "--ring", s.Name, "--force").want(0)
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonNoMembers)
	u.run("uncordon", from, "--ring", s.Name).want(0)
	s.AwaitLabel(obj, label, from)
}
