package deletion_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// awaitUnstamped waits until objects have none of the Ring's labels, finalizer and condition.
func (s scope) awaitUnstamped(objects ...client.Object) {
	s.t.Helper()
	for _, obj := range objects {
		s.Await(obj, func() error {
			if text := fmt.Sprint(obj.GetLabels(), obj.GetFinalizers()); strings.Contains(text, v1alpha1.Domain) {
				return fmt.Errorf("%s still has %s", obj.GetName(), text)
			}
			return nil
		})
		if condition := s.condition(obj); condition != "" {
			s.t.Errorf("%s still has the condition %s", obj.GetName(), condition)
		}
	}
}

var progress = regexp.MustCompile(`patched \d+ so far`)

func (s scope) awaitProgress(ring watch.Interface) {
	s.t.Helper()
	var seen []string
	for timeout := time.After(time.Minute); ; {
		select {
		case event := <-ring.ResultChan():
			ring, ok := event.Object.(*v1alpha1.Ring)
			if !ok {
				s.t.Fatalf("the watch ended with %v", event)
			}
			c := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBackfilled)
			if c.Status == metav1.ConditionFalse && c.Reason == v1alpha1.ReasonInProgress && progress.MatchString(c.Message) {
				return
			}
			seen = append(seen, c.Message)
		case <-timeout:
			s.t.Fatalf("the Ring showed no progress, only %q", seen)
		}
	}
}

func TestLeaving(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(scope){
		"ring deleted": func(s scope) { s.delete(s.Ring()) },
		"selector narrowed": func(s scope) {
			s.EditRing(shop + "objectSelector: {matchLabels: {keep: 'yes'}}")
		},
		"namespace relabelled": func(s scope) {
			s.Patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Name}},
				`{"metadata":{"labels":{"`+testbed.ScopeLabel+`":null}}}`)
		},
		"resources dropped": func(s scope) { s.EditRing("resources: [{resource: secrets}]") },
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, shop)
			a := s.deployment("a", finalizer(foreign))
			family := []client.Object{a}
			for i := range 2 * backfillRate {
				family = append(family, s.configMap(fmt.Sprint("c", i), label("app", "a")))
			}
			// An owner in the middle of its deletion is let go, too.
			dying := s.deployment("dying")
			held := s.configMap("held", label("app", "dying"), finalizer(foreign))
			s.awaitOwners(held, dying)
			s.delete(dying)
			s.awaitDeleting(held)
			s.awaitReconciled(a, fmt.Sprint(2*backfillRate, " dependents"))
			ring := s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
			changes, err := s.Client.Watch(t.Context(), &v1alpha1.RingList{}, client.MatchingFields{"metadata.name": s.Name},
				&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: ring.ResourceVersion}})
			testbed.Must(t, err)
			defer changes.Stop()

			began := time.Now()
			leave(s)
			s.awaitProgress(changes)
			s.awaitUnstamped(family...)
			if took := time.Since(began); took < 1900*time.Millisecond {
				t.Errorf("%d objects were patched within %s, at a rate of %d", len(family), took, backfillRate)
			}
			s.AwaitGone(dying)
			s.expectAlive(family...)
			for _, dependent := range family[1:] {
				s.awaitOwners(dependent)
			}
			if len(a.Finalizers) != 1 || a.Annotations[v1alpha1.AnnotationCreatedBy] == "" {
				t.Errorf("the owner has %v and %v, want the foreign finalizer and the creator", a.Finalizers, a.Annotations)
			}

			if name == "ring deleted" {
				s.AwaitGone(ring)
				return
			}
			ring = s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
			if len(ring.Status.Resources) != len(ring.Spec.Resources) {
				t.Errorf("the Ring's status still has %v", ring.Status.Resources)
			}
		})
	}
}
