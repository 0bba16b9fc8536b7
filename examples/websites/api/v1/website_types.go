package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// WebsiteSpec says what to publish.
type WebsiteSpec struct {
	// Revision is the version of the site's source to build.
	// +kubebuilder:validation:MinLength=1
	Revision string `json:"revision"`

	// Suspend keeps new builds from starting.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// WebsiteStatus is what the controller last saw.
type WebsiteStatus struct {
	// ObservedGeneration is the generation that this status is for.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// ActiveBuild is the name of the Job that is running, if any.
	// +optional
	ActiveBuild string `json:"activeBuild,omitempty"`
}

// Website is a site that a Job builds each time that its revision changes. Its builds never overlap.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type Website struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec WebsiteSpec `json:"spec"`
	// +optional
	Status WebsiteStatus `json:"status,omitzero"`
}

// WebsiteList is a list of Websites.
//
// +kubebuilder:object:root=true
type WebsiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Website `json:"items"`
}
