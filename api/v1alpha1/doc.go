// Package v1alpha1 holds the Ring API, the names of Signet's labels and conditions, and the
// formats that members and the coordinator exchange.
//
// +kubebuilder:object:generate=true
// +groupName=signet.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of the Ring API.
var GroupVersion = schema.GroupVersion{Group: Domain, Version: "v1alpha1"}

// AddToScheme registers Ring and RingList.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &Ring{}, &RingList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
