package shard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/ring/advice"
	"github.com/signet-k8s/signet/internal/text"
)

const (
	// unheldPatience leaves the server time to stamp an object after its creation.
	unheldPatience = 4 * time.Second
	unheldInterval = 2 * time.Second
	unheldNames    = 3
	// maxOwnerDepth ends the search for the owner that a Ring leaves out.
	maxOwnerDepth = 8
)

// neverInScope are the namespaces that no Ring has, if the server is in its default one.
var neverInScope = []string{metav1.NamespaceSystem, corev1.NamespaceNodeLease, "signet-system"}

// unheldObject is one that a controller has been asked to reconcile, but that no member will.
type unheldObject struct {
	client.Object
	kind schema.GroupVersionKind
}

func (o unheldObject) String() string {
	return o.kind.Kind + " " + strings.TrimPrefix(client.ObjectKeyFromObject(o).String(), "/")
}

// reportUnheld keeps such objects on the member's Lease, from where they reach the Ring.
func (m *Member) reportUnheld(ctx context.Context) {
	var adviceFor, step string
	for sleep.For(ctx, unheldInterval) {
		state, sentence := m.membership.Tracker.Snapshot(), ""
		if found := m.findUnheld(state); len(found) > 0 {
			// The advice takes reads, so it is worked out again only for another object or spec.
			if subject := fmt.Sprint(found[0].GetUID(), found[0].GetOwnerReferences(),
				state.Ring.Generation); subject != adviceFor {
				adviceFor, step = subject, m.adviceFor(ctx, &state.Ring.Spec, found[0])
			}
			names := make([]string, len(found))
			for i, obj := range found {
				names[i] = obj.String()
			}
			sentence = fmt.Sprintf("No member reconciles these objects, because they have no partition: %s. For the first, %s. "+
				"If they need no work, set whenUnowned: Share or Hide on their resource", text.EnumerateClauses(names,
				unheldNames), step)
		}
		m.membership.Tracker.SetNote(v1alpha1.AnnotationUnheld, sentence)
	}
}

// findUnheld returns them by name, and forgets those that have since got a partition or gone.
func (m *Member) findUnheld(state inflight.Snapshot) (found []unheldObject) {
	if state.Ring == nil || state.AllInUse {
		return nil
	}
	// A member may not read namespaces, but any in which an object has a partition is in the Ring's scope.
	stamped := sync.OnceValue(m.cache.Namespaces)
	inScope := func(namespace string) bool {
		return namespace == "" || (state.Ring.Spec.NamespaceSelector == nil && !slices.Contains(neverInScope, namespace)) ||
			stamped().Has(namespace)
	}
	for key := range m.guards.Range {
		g := key.(*guard)
		waiting := g.unplaced.Select(nil)
		if len(waiting) == 0 {
			continue
		}
		resource := m.resourceOfKind(g.kind)
		listed := state.Ring.Spec.Resource(resource)
		// Under the other policies, and for a root, the Ring's author has said that such objects are to be left alone.
		matters := listed != nil && len(listed.Owners) > 0 && listed.WhenUnowned == v1alpha1.UnownedIgnore
		for name, since := range waiting {
			obj := m.cache.Stored(resource, name)
			if obj == nil || obj.GetLabels()[m.cache.Labels.Partition] != "" {
				g.unplaced.Delete(name)
			} else if matters && time.Since(since) > unheldPatience && inScope(name.Namespace) {
				found = append(found, unheldObject{obj, g.kind})
			}
		}
	}
	slices.SortFunc(found, func(a, b unheldObject) int { return strings.Compare(a.String(), b.String()) })
	return slices.CompactFunc(found, func(a, b unheldObject) bool { return a.GetUID() == b.GetUID() })
}

// adviceFor follows an object's owners up to the link that the Ring lacks.
func (m *Member) adviceFor(ctx context.Context, spec *v1alpha1.RingSpec, obj unheldObject) string {
	ctx, cancel := context.WithTimeout(ctx, request.Timeout)
	defer cancel()
	for range maxOwnerDepth {
		resource, refs := m.resourceOfKind(obj.kind), obj.GetOwnerReferences()
		if listed := spec.Resource(resource); listed == nil || len(listed.Owners) == 0 {
			break
		}
		if len(refs) == 0 {
			return advice.ForUnowned(resource)
		}
		ref := cmp.Or(metav1.GetControllerOfNoCopy(obj), &refs[0])
		kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
		ownerResource := m.resourceOfKind(kind)
		if ownerResource.Empty() {
			break
		}
		if step := advice.ForOwned(spec, resource, ownerResource); step != "" {
			return step
		}
		owner := &metav1.PartialObjectMetadata{}
		owner.SetGroupVersionKind(kind)
		if m.GetAPIReader().Get(ctx, types.NamespacedName{Namespace: obj.GetNamespace(), Name: ref.Name}, owner) != nil {
			break
		}
		obj = unheldObject{owner, kind}
	}
	return "kubectl signet explain says what to add"
}
