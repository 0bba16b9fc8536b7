//go:build unix

package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Task is described in ../testdata/crd.yaml. That allows any text for spec.takes, so one can be stored that does not
// fit.
type Task struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Does  string           `json:"does,omitempty"`
		Takes *metav1.Duration `json:"takes,omitempty"`
	} `json:"spec"`
}

// TaskList is a list of Tasks.
type TaskList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Task `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (t *Task) DeepCopyObject() runtime.Object {
	copied := *t
	copied.ObjectMeta, copied.Spec.Takes = *t.DeepCopy(), t.Spec.Takes.DeepCopy()
	return &copied
}

// DeepCopyObject implements runtime.Object.
func (l *TaskList) DeepCopyObject() runtime.Object {
	copied := *l
	copied.Items = slices.Clone(l.Items)
	for i := range copied.Items {
		copied.Items[i] = *l.Items[i].DeepCopyObject().(*Task)
	}
	return &copied
}

func newScheme() *runtime.Scheme {
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: "fragile.example.com", Version: "v1"}
	scheme.AddKnownTypes(version, &Task{}, &TaskList{})
	metav1.AddToGroupVersion(scheme, version)
	return scheme
}
