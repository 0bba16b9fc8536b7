package contest

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// recent is how old a manager's last write may be for it to be suspected of removing a field.
const recent = time.Minute

// OtherWriter names the field manager, other than self, that most likely undid a write of a field such as
// status.conditions or metadata.labels[app]. That is the manager that last set the field. Removing a field leaves no
// record, so the fallback is the manager that wrote the object most recently, or else "".
func OtherWriter(entries []metav1.ManagedFieldsEntry, self, field string) string {
	name := field[strings.LastIndex(field, ".")+1:]
	if _, key, isEntry := strings.Cut(field, "["); isEntry {
		name = strings.TrimSuffix(key, "]")
	}
	var setter, latest *metav1.ManagedFieldsEntry
	for i := range entries {
		entry := &entries[i]
		if entry.Manager == self || entry.Time == nil || entry.FieldsV1 == nil {
			continue
		}
		fields, _ := entry.FieldsV1.MarshalJSON() // It was decoded from JSON.
		if bytes.Contains(fields, fmt.Appendf(nil, `"f:%s"`, name)) && (setter == nil || !entry.Time.Before(setter.Time)) {
			setter = entry
		}
		if time.Since(entry.Time.Time) < recent && (latest == nil || !entry.Time.Before(latest.Time)) {
			latest = entry
		}
	}
	switch {
	case setter != nil:
		return setter.Manager
	case latest != nil:
		return "perhaps " + latest.Manager
	default:
		return ""
	}
}
