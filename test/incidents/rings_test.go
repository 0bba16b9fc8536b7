package incidents

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	// Each Ring's objects, and its members' Leases, are in the namespace of its name.
	libraryRing, builtinRing, launcherRing = "leases", "builtin", "launched"

	partitions     = 12
	objectsPerRing = 20
	keyLabel       = "key"
)

func (s *site) createRing(name string, members int, labels ...string) {
	s.t.Helper()
	s.applyRing(name)
	s.populate(name, members, labels...)
}

// applyRing makes a Ring of ConfigMaps and Secrets.
func (s *site) applyRing(name string) {
	s.t.Helper()
	finalizer := &v1alpha1.Finalizer{Name: history.Finalizer}
	ring := &v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.RingSpec{
		Partitions: partitions, Members: v1alpha1.Members{Type: v1alpha1.MembersLeases, Namespace: name},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: name}},
	}}
	if name == builtinRing {
		finalizer.Name, ring.Spec.Members = "", v1alpha1.Members{Type: v1alpha1.MembersBuiltin}
	}
	ring.Spec.Resources = []v1alpha1.Resource{
		{Resource: "configmaps", Finalizer: finalizer, KeyExpression: "object.metadata.labels['" + keyLabel + "']"},
		{Resource: "secrets", Finalizer: finalizer},
	}
	testbed.Must(s.t, s.Client.Create(s.t.Context(), ring))
}

// populate makes a Ring's ConfigMaps once that many members share it, and waits until they are served.
func (s *site) populate(name string, members int, labels ...string) {
	s.t.Helper()
	testbed.Must(s.t, testbed.WaitFor(s.t.Context(), patience, func() error { return s.healthy(name, members) }))
	for i := range objectsPerRing {
		obj := object(name, i)
		obj.Labels = map[string]string{keyLabel: obj.Name}
		for _, label := range labels {
			obj.Labels[label] = "true"
		}
		testbed.Must(s.t, s.Client.Create(s.t.Context(), obj))
	}
	s.edit(name)
	testbed.Eventually(s.t, func() error { return s.served(name) })
}

func object(ring string, i int) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ring, Name: "object-" + strconv.Itoa(i)}}
}

func (s *site) ring(name string) *v1alpha1.Ring {
	s.t.Helper()
	ring := &v1alpha1.Ring{}
	testbed.Eventually(s.t, func() error { return s.Client.Get(s.t.Context(), client.ObjectKey{Name: name}, ring) })
	return ring
}

// healthy returns an error unless that many members share a Ring, and it says that all is well.
func (s *site) healthy(name string, members int) error {
	ring := s.ring(name)
	errs := []error{testbed.SharedEvenly(ring, members)}
	for _, name := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionAssigned, v1alpha1.ConditionBackfilled} {
		if !meta.IsStatusConditionTrue(ring.Status.Conditions, name) {
			errs = append(errs, fmt.Errorf("%s is %v", name, meta.FindStatusCondition(ring.Status.Conditions, name)))
		}
	}
	return errors.Join(errs...)
}

// reports returns an error unless the library's Ring says that a member does not serve, in those words.
func (s *site) reports(words ...string) error {
	assigned := meta.FindStatusCondition(s.ring(libraryRing).Status.Conditions, v1alpha1.ConditionAssigned)
	return testbed.Contains(fmt.Sprint(assigned), append(words, v1alpha1.ReasonMemberNotServing)...)
}

// leases returns the names of those in a Ring's table.
func (s *site) leases(ring string) string {
	var names []string
	for _, member := range s.ring(ring).Status.Members {
		names = append(names, member.Name)
	}
	return fmt.Sprint(names)
}

func (s *site) patchAll(ring string, patch func(i int) string) {
	s.t.Helper()
	for i := range objectsPerRing {
		// An API server that has just started may refuse a request.
		testbed.Eventually(s.t, func() error {
			return s.Client.Patch(s.t.Context(), object(ring, i), client.RawPatch(types.MergePatchType, []byte(patch(i))))
		})
	}
}

// edit gives each object of a Ring something to be reconciled for.
func (s *site) edit(ring string) {
	s.t.Helper()
	s.edits++
	s.patchAll(ring, func(int) string {
		return fmt.Sprintf(`{"metadata":{"annotations":{%q:"%d"}}}`, history.AnnotationEdit, s.edits)
	})
}

// changeKeys makes most objects of a Ring drain and move.
func (s *site) changeKeys(ring string) {
	s.t.Helper()
	s.edits++
	s.patchAll(ring, func(i int) string {
		return fmt.Sprintf(`{"metadata":{"labels":{%q:"%d-%d"}}}`, keyLabel, s.edits, i)
	})
}

// served returns an error unless each object of a Ring is at rest in its key's partition, and has been reconciled.
func (s *site) served(ring string) error {
	var list corev1.ConfigMapList
	if err := s.Client.List(s.t.Context(), &list, client.InNamespace(ring)); err != nil {
		return err
	}
	waiting := slices.DeleteFunc(list.Items, func(obj corev1.ConfigMap) bool {
		sum := sha256.Sum256([]byte(obj.Labels[keyLabel]))
		partition := strconv.FormatUint(binary.BigEndian.Uint64(sum[:])%partitions, 10)
		return obj.Labels[v1alpha1.PartitionLabel(ring)] == partition && obj.Labels[v1alpha1.DrainLabel(ring)] == "" &&
			len(obj.Finalizers) > 0 && obj.DeletionTimestamp == nil &&
			(ring == builtinRing || obj.Annotations[history.AnnotationReconciled] == obj.Annotations[history.AnnotationEdit])
	})
	if len(waiting) > 0 {
		return fmt.Errorf("%d objects of Ring %s wait, such as %s with %v and %v", len(waiting), ring, waiting[0].Name,
			waiting[0].Labels, waiting[0].Annotations)
	}
	return nil
}

// awaitWork edits the library's objects, and waits until they have been reconciled.
func (s *site) awaitWork(since time.Time) {
	s.t.Helper()
	s.edit(libraryRing)
	s.await("Every edit was reconciled", since, func() error { return s.served(libraryRing) })
}
