package survey

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// RingsOn returns the names of the Rings, existing or not, whose labels or finalizer an object has.
func RingsOn(meta *metav1.ObjectMeta) []string {
	var rings []string
	note := func(name string, spellings ...func(ring string) string) {
		for _, spell := range spellings {
			if ring, ok := strings.CutSuffix(name, spell("")); ok && len(validation.IsDNS1123Label(ring)) == 0 {
				rings = append(rings, ring)
			}
		}
	}
	for key := range meta.Labels {
		note(key, v1alpha1.PartitionLabel, v1alpha1.DrainLabel, v1alpha1.OwnerLabel)
	}
	for _, finalizer := range meta.Finalizers {
		note(finalizer, v1alpha1.ObjectFinalizer)
	}
	slices.Sort(rings)
	return slices.Compact(rings)
}
