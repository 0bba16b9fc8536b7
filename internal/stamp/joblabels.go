package stamp

import (
	batchv1 "k8s.io/api/batch/v1"
)

// A Job with no labels of its own takes those of its template, to which the API server adds the Job's
// name and UID after admission. Any patch at admission stops that, so Signet adds the same labels.
var (
	jobNameLabels = []string{"job-name", batchv1.JobNameLabel}
	jobUIDLabels  = []string{"controller-uid", batchv1.ControllerUidLabel}
)

// IsJob reports whether the objects are Jobs.
func (m Mapping) IsJob() bool { return m.Group == batchv1.GroupName && m.Resource == "jobs" }

// AddJobLabels adds the labels that a new Job would have got without a patch. The UID and a generated
// name are not known yet, so those labels stay empty until the backfill completes them.
func AddJobLabels(job *Object, m *Metadata) {
	add := func(keys []string, value string) {
		for _, key := range keys {
			if _, set := m.Labels[key]; !set {
				m.Labels[key] = value
			}
		}
	}
	add(jobNameLabels, job.Name)
	add(jobUIDLabels, "")
}

func completeJobLabels(obj *Object, m *Metadata) {
	if !obj.Resource.IsJob() {
		return
	}
	complete := func(keys []string, value string) {
		for _, key := range keys {
			if current, set := m.Labels[key]; set && current == "" {
				m.Labels[key] = value
			}
		}
	}
	complete(jobNameLabels, obj.Name)
	complete(jobUIDLabels, string(obj.UID))
}
