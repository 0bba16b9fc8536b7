package webhook

import (
	"maps"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"

	"github.com/signet-k8s/signet/internal/stamp"
)

// takesTemplateLabels reports whether a new Job was written with no labels, and so would gain those
// that the API server generates for its template.
//
// The API server copies the template's labels to such a Job before admission, so it looks like one whose author wrote
// the same labels twice. Only the record of an apply tells them apart. In doubt the answer is yes, because an extra
// label does less harm than a selector that finds nothing.
func (r *review) takesTemplateLabels(job *stamp.Object) bool {
	object := gjson.GetBytes(r.raw, "request.object")
	if object.Get("spec.manualSelector").Bool() ||
		!maps.Equal(job.Labels, stringMap(object.Get("spec.template.metadata.labels"))) {
		return false
	}
	applied := gjson.Get(job.Annotations[corev1.LastAppliedConfigAnnotation], "metadata.labels")
	appliedByServer := object.Get(`metadata.managedFields.#(operation=="Apply").fieldsV1.f:metadata.f:labels`)
	return len(job.Labels) == 0 || len(applied.Map())+len(appliedByServer.Map()) == 0
}
