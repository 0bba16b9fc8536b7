package deletion_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/test/testbed"
)

// applyAs applies an object server-side and without force, with some fields of its metadata and some beside that.
func (s scope) applyAs(manager string, obj client.Object, metadata, rest string, args ...string) error {
	ref := reference(obj)
	manifest := fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s, %s}\n%s", ref.APIVersion, ref.Kind, ref.Name,
		metadata, rest)
	_, err := s.Kubectl(s.t.Context(), manifest,
		append([]string{"-n", s.Name, "apply", "--server-side", "--field-manager", manager, "-f-"}, args...)...)
	return err
}

func (s scope) applyReady(obj client.Object, status string) error {
	return s.applyAs("operator", obj, "", "status: {conditions: [{type: Ready, status: '"+status+"'}]}",
		"--subresource=status")
}

func TestAnOperatorCanStillApplyItsStatus(t *testing.T) {
	s := begin(t, shop+"- {group: test.example.com, resource: widgets}\n- {group: test.example.com, resource: brokers}")
	atomic, merging := s.custom("Widget", "a"), s.broker("a")
	for _, obj := range []client.Object{atomic, merging} {
		testbed.Must(t, s.applyReady(obj, "False"))
	}
	s.awaitEvent(atomic, "Stamped")
	s.awaitReconciled(merging, "Stamped")
	for _, obj := range []client.Object{atomic, merging} {
		testbed.Must(t, s.applyReady(obj, "True"))
	}
	testbed.Equal(t, "the condition in the atomic list", s.condition(atomic), "")
}

func TestAConditionIsTakenOutOfAnAtomicList(t *testing.T) {
	t.Parallel()
	for name, stillThere := range map[string]bool{"with the condition": true, "with only the list's ownership": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scope{cluster.NewScope(t), t}
			widget := s.custom("Widget", "a")
			testbed.Must(t, s.applyReady(widget, "False"))
			write := func(operation string) {
				patch := client.RawPatch(types.JSONPatchType, []byte("["+operation+"]"))
				testbed.Must(t, s.Client.Status().Patch(t.Context(), widget, patch, client.FieldOwner(objects.FieldManager)))
			}
			write(`{"op":"add","path":"/status/conditions/-","value":{"type":"` + v1alpha1.ReconciledCondition(s.Name) +
				`","status":"True"}}`)
			if !stillThere {
				write(`{"op":"remove","path":"/status/conditions/1"}`)
			}
			testbed.Must(t, testbed.Contains(fmt.Sprint(s.applyReady(widget, "True")), `conflict with "signet"`))

			s.StartRing("resources: [{group: test.example.com, resource: widgets}]")
			s.awaitEvent(widget, "Stamped")
			testbed.Equal(t, "the condition", s.condition(widget), "")
			testbed.Must(t, s.applyReady(widget, "True"))
		})
	}
}

func TestOneOddObjectChangesNothingForItsKind(t *testing.T) {
	t.Parallel()
	s := scope{cluster.NewScope(t), t}
	nameless, untracked := s.broker("nameless"), s.broker("untracked")
	s.patchStatus(nameless, `{"conditions":[{"type":""}]}`)
	s.Patch(untracked, `{"metadata":{"managedFields":[{}]}}`)
	s.StartRing("resources: [{group: test.example.com, resource: brokers}]")
	s.awaitEvent(nameless, "Stamped")
	s.awaitEvent(untracked, "Stamped")
	s.awaitReconciled(s.broker("usual"), "Stamped")

	s.patchStatus(nameless, `{"conditions":null}`)
	s.awaitReconciled(nameless, "Stamped")
}

func TestAnOperatorRemovesItsFinalizerByApplying(t *testing.T) {
	t.Parallel()
	const (
		operators = "example.com/operator"
		spec      = "resources: [{group: test.example.com, resource: gadgets, finalizer: {name: " + operators +
			"}}]\nmembers: {type: Leases, namespace: $SCOPE}"
		with = "finalizers: [" + operators + "]"
	)
	backfilled := func(s scope) *unstructured.Unstructured {
		gadget := s.custom("Gadget", "a", label("tracked", "yes"))
		s.StartRing(spec)
		s.awaitFinalizers(gadget, operators)
		s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
		return gadget
	}
	admitted := func(s scope) *unstructured.Unstructured {
		s.StartRing(spec)
		s.AwaitCondition(v1alpha1.ConditionReachable, v1alpha1.ReasonAnswered)
		return s.custom("Gadget", "a") // It has no fields, and so no managedFields.
	}
	for name, test := range map[string]struct {
		stamp func(scope) *unstructured.Unstructured
		// claims is whether the operator applies its finalizer although the object already has it.
		claims bool
	}{
		"backfilled":           {backfilled, true},
		"admitted":             {admitted, true},
		"backfilled unclaimed": {backfilled, false},
		"admitted unclaimed":   {admitted, false},
		"ring gone": {func(s scope) *unstructured.Unstructured {
			gadget, ring := backfilled(s), s.Ring()
			s.delete(ring)
			s.AwaitGone(ring)
			return gadget
		}, true},
		"owned by signet": {func(s scope) *unstructured.Unstructured {
			gadget := s.custom("Gadget", "a",
				label(v1alpha1.PartitionLabel(s.Name),
					fmt.Sprint(v1alpha1.PartitionOf("test.example.com/Gadget/"+s.Name+"/a", 360))))
			s.MustKubectl("", "patch", "gadget/a", "--type=merge", "--field-manager", objects.FieldManager, "-p",
				`{"metadata":{"finalizers":["`+operators+`"]}}`)
			s.StartRing(spec)
			s.AwaitCondition(v1alpha1.ConditionReachable, v1alpha1.ReasonAnswered)
			return gadget
		}, true},
	} {
		t.Run(strings.ReplaceAll(name, " ", "-"), func(t *testing.T) {
			t.Parallel()
			s := scope{cluster.NewScope(t), t}
			gadget := test.stamp(s)
			testbed.Must(t, s.applyAs("gitops", gadget, "labels: {a: b}", ""))
			s.MustKubectl("", "create", "role", "backup", "--verb=get,patch", "--resource=gadgets.test.example.com")
			s.MustKubectl("", "create", "rolebinding", "backup", "--role=backup", "--user=backup")
			testbed.Eventually(t, func() error {
				return s.applyAs("backup", gadget, "finalizers: [example.com/backup]", "", "--as=backup")
			})
			if test.claims {
				testbed.Must(t, s.applyAs("operator", gadget, with, ""))
			}
			s.delete(gadget)

			// Nobody else's write lets it go, not even that of a controller which applies a finalizer of its own.
			for range 3 {
				testbed.Must(t, s.applyAs("backup", gadget, "", "", "--as=backup"))
			}
			for range 2 {
				testbed.Must(t, s.applyAs("gitops", gadget, "labels: {a: b}", ""))
				s.MustKubectl("", "patch", "gadget/a", "--type=merge", "-p", "{}")
			}
			s.awaitFinalizers(gadget, operators)

			if !test.claims {
				version := gadget.GetResourceVersion()
				testbed.Must(t, s.applyAs("operator", gadget, "", ""))
				s.read(gadget)
				if gadget.GetResourceVersion() == version {
					t.Fatal("no event would bring the operator back")
				}
			}
			testbed.Must(t, s.applyAs("operator", gadget, "", ""))
			s.AwaitGone(gadget)
		})
	}
}
