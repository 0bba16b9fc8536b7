package replica

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func partitionOfKey(key string) string { return strconv.Itoa(v1alpha1.PartitionOf(key, 360)) }

func awaitBackfill(t *testing.T, s *testbed.Scope) {
	t.Helper()
	eventuallyAll(t, func() error {
		if conditions := s.Ring().Status.Conditions; !meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionBackfilled) {
			return fmt.Errorf("the conditions are %v", conditions)
		}
		return nil
	})
}

// deleteFamily shows that a member is at work, and has it list the namespace's ConfigMaps once more.
func deleteFamily(t *testing.T, s *testbed.Scope, name string) {
	t.Helper()
	owner := &corev1.Secret{ObjectMeta: s.Meta(name)}
	s.Create(owner)
	s.Await(owner, func() error {
		return testbed.Contains(fmt.Sprint(owner.Finalizers), v1alpha1.ObjectFinalizer(s.Name))
	})
	testbed.Must(t, s.Client.Delete(t.Context(), owner))
	eventuallyAll(t, func() error {
		err := s.Client.Get(t.Context(), client.ObjectKeyFromObject(owner), owner)
		if err == nil {
			return fmt.Errorf("%s is still held", name)
		}
		return client.IgnoreNotFound(err)
	})
}

func TestManyLargeAnnotations(t *testing.T) {
	testbed.Long(t)
	s := newScope(t, nil)
	label := v1alpha1.PartitionLabel(s.Name)
	applied := map[string]string{corev1.LastAppliedConfigAnnotation: strings.Repeat("x", 40_000)}
	testbed.Must(t, testbed.InParallel(scaled(6000), func(i int) error {
		obj := &corev1.ConfigMap{ObjectMeta: s.Meta(strconv.Itoa(i))}
		obj.Annotations = applied
		// Most have their stamp, so that the member's first list is large and the backfill is short.
		if i%20 != 0 {
			obj.Labels = map[string]string{label: partitionOfKey("/ConfigMap/" + s.Name + "/" + obj.Name)}
		}
		return s.Client.Create(t.Context(), obj)
	}))

	server := startServer(t, s)
	s.StartRing(`
resources:
- {resource: secrets, finalizer: {timeout: 1h}}
- {resource: configmaps, owners: [{resource: secrets}], whenUnowned: Root}
`)
	awaitBackfill(t, s)
	deleteFamily(t, s, "owner")
	checkPeak(t, server, "a sweep, a handover and a deletion")

	unstamped := &metav1.PartialObjectMetadataList{}
	unstamped.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMapList"))
	testbed.Must(t, s.Client.List(t.Context(), unstamped, client.InNamespace(s.Name), selecting(t, "!"+label)))
	testbed.Equal(t, "ConfigMaps without a stamp", len(unstamped.Items), 0)
	patched := &corev1.ConfigMap{ObjectMeta: s.Meta("0")}
	s.Await(patched, func() error { return nil })
	testbed.Equal(t, "bytes of the annotation", len(patched.Annotations[corev1.LastAppliedConfigAnnotation]), 40_000)
}

func selecting(t *testing.T, selector string) client.ListOption {
	t.Helper()
	parsed, err := labels.Parse(selector)
	testbed.Must(t, err)
	return client.MatchingLabelsSelector{Selector: parsed}
}

// report has a spec of about that many bytes. Each row costs over 400 more once it is decoded.
func report(s *testbed.Scope, name string, bytes, rowCount int) *unstructured.Unstructured {
	rows := make([]any, rowCount)
	for i := range rows {
		value := strings.Repeat("x", bytes/rowCount-len(`{"name":"row-00000","value":""},`))
		rows[i] = map[string]any{"name": fmt.Sprintf("row-%05d", i), "value": value}
	}
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "test.example/v1", "kind": "Report",
		"metadata": map[string]any{"namespace": s.Name, "name": name},
		"spec":     map[string]any{"tenant": "row-00000", "rows": rows},
	}}
}

// Both expressions yield reportKey. The first needs a few bytes of a report, and the second needs all of its rows.
const (
	smallField = "object.spec.tenant"
	largeField = "object.spec.rows[0].name"
	reportKey  = "row-00000"
)

func reportRing(keyExpression string) string {
	return fmt.Sprintf("resources: [{group: test.example, resource: reports, version: v1, keyExpression: %q}]\n",
		keyExpression)
}

func TestLargeBodies(t *testing.T) {
	testbed.Long(t)
	// Many rows cost the API server a second for each write, so there are only enough of those to busy every worker.
	for name, c := range map[string]struct {
		expression    string
		reports, rows int
	}{"a small field": {smallField, 100, 100}, "a large field": {largeField, 16, 7000}} {
		t.Run(name, func(t *testing.T) {
			s, n := newScope(t, nil), scaled(c.reports)
			testbed.Must(t, testbed.InParallel(n, func(i int) error {
				return s.Client.Create(t.Context(), report(s, strconv.Itoa(i), 700_000, c.rows))
			}))
			server := startServer(t, s)
			defer checkPeak(t, server, "stamps and conditions")
			s.StartRing(reportRing(c.expression))
			awaitBackfill(t, s)
			// Only the member's condition gives a report an entry for its status.
			eventuallyAll(t, func() error {
				list := &metav1.PartialObjectMetadataList{}
				list.SetGroupVersionKind(report(s, "", 0, 0).GroupVersionKind())
				testbed.Must(t, s.Client.List(t.Context(), list,
					client.MatchingLabels{v1alpha1.PartitionLabel(s.Name): partitionOfKey(reportKey)}))
				done := slices.DeleteFunc(list.Items, func(obj metav1.PartialObjectMetadata) bool {
					return !slices.ContainsFunc(obj.ManagedFields, isOfStatus)
				})
				if len(done) < n {
					time.Sleep(time.Second) // Each list costs the API server a pass over all the reports.
					return fmt.Errorf("%d of %d reports have their stamp and their condition", len(done), n)
				}
				return nil
			})
		})
	}
}

func isOfStatus(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "status" }
