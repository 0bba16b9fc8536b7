// Package managed reads and edits managedFields. Whoever changes a field comes to own it, and server-side apply
// then treats that field differently for everyone else.
package managed

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Conditions is the list of an object's conditions as a whole.
var Conditions = fieldpath.MakePathOrDie("status", "conditions")

// Condition is one condition, in a list that server-side apply merges by type.
func Condition(conditionType string) fieldpath.Path {
	return fieldpath.MakePathOrDie("status", "conditions", fieldpath.KeyByFields("type", conditionType))
}

// Finalizer is one of an object's finalizers.
func Finalizer(name string) fieldpath.Path {
	return fieldpath.MakePathOrDie("metadata", "finalizers", value.NewValueInterface(name))
}

// Label is one of an object's labels.
func Label(key string) fieldpath.Path { return fieldpath.MakePathOrDie("metadata", "labels", key) }

// Reference is one of an object's ownerReferences.
func Reference(ref metav1.OwnerReference) fieldpath.Path {
	return fieldpath.MakePathOrDie("metadata", "ownerReferences", fieldpath.KeyByFields("uid", string(ref.UID)))
}

// Has reports whether an entry includes a field.
func Has(entry metav1.ManagedFieldsEntry, field fieldpath.Path) bool {
	return fieldsOf(entry).Has(field)
}

// Owners returns the managers of a field.
func Owners(entries []metav1.ManagedFieldsEntry, field fieldpath.Path) (managers []string) {
	for _, entry := range entries {
		if Has(entry, field) {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

// Without returns the entries as they are once a manager has given up some fields.
func Without(
	entries []metav1.ManagedFieldsEntry, manager string, fields ...fieldpath.Path,
) (_ []metav1.ManagedFieldsEntry, changed bool) {
	entries = slices.Clone(entries)
	given := fieldpath.NewSet(fields...)
	for i, entry := range entries {
		if entry.Manager != manager {
			continue
		}
		if owned := fieldsOf(entry); !owned.Intersection(given).Empty() {
			entries[i].FieldsV1 = encode(owned.Difference(given))
			changed = true
		}
	}
	return entries, changed
}

// grantTime tells a grant from the record of a real apply, which has the time of a change or none.
var grantTime = metav1.Unix(1, 0)

// Grant returns an entry which says that a manager has applied one field.
func Grant(manager, apiVersion string, field fieldpath.Path) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: apiVersion, Time: new(grantTime),
		FieldsType: "FieldsV1", FieldsV1: encode(fieldpath.NewSet(field)),
	}
}

// IsGrant reports whether an entry is one that Grant made for a field.
func IsGrant(entry metav1.ManagedFieldsEntry, field fieldpath.Path) bool {
	return entry.Time.Equal(&grantTime) && fieldsOf(entry).Equals(fieldpath.NewSet(field))
}

// fieldsOf ignores errors, because the API server stores only entries that it can read.
func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 != nil {
		raw, _ := entry.FieldsV1.MarshalJSON()
		_ = fields.FromJSON(bytes.NewReader(raw))
	}
	return fields
}

// encode ignores errors, because a set of strings always encodes.
func encode(fields *fieldpath.Set) *metav1.FieldsV1 {
	raw, _ := fields.ToJSON()
	encoded := &metav1.FieldsV1{}
	_ = encoded.UnmarshalJSON(raw)
	return encoded
}
