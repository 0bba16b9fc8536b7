package report

import (
	"hash/maphash"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

// State is the reason and message of an object's condition or Event.
type State struct{ Reason, Message string }

var digestSeed = maphash.MakeSeed()

func (s State) digest() uint64 { return maphash.Comparable(digestSeed, s) | 1 }

func (s State) condition(ring string, generation int64) metav1.Condition {
	status := metav1.ConditionFalse
	if s.Reason == v1alpha1.ReasonStamped {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{
		Type: v1alpha1.ReconciledCondition(ring), Status: status,
		Reason: s.Reason, Message: s.Message, ObservedGeneration: generation,
	}
}

// comesTooEarly reports whether Signet's condition, at that index, is the first although the object has one of its own.
// Another Ring's does not count, or the two would keep overtaking each other.
func comesTooEarly(whole *unstructured.Unstructured, at int) bool {
	return at == 0 && slices.ContainsFunc(objects.ConditionTypes(whole), func(conditionType string) bool {
		return !strings.HasSuffix(conditionType, v1alpha1.ReconciledCondition(""))
	})
}

// controllerReports is false of the built-in kinds that usually have no condition. On those, a write that came seconds
// after the object's creation would only conflict with whoever edits it next.
func controllerReports(res *stamp.Resource) bool {
	return res.Group != "" || (res.Kind != "Service" && !res.IsNamespace())
}
