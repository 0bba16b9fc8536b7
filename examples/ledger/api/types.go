// Package api holds the ledger example's two kinds.
//
// +kubebuilder:object:generate=true
// +groupName=ledger.example.com
// +versionName=v1
package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of both kinds.
var GroupVersion = schema.GroupVersion{Group: "ledger.example.com", Version: "v1"}

// AddToScheme registers the kinds and their lists.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &Entry{}, &EntryList{}, &Ledger{}, &LedgerList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}

// Entry is an amount to be posted to its namespace's Ledger.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Amount",type=integer,JSONPath=`.spec.amount`
// +kubebuilder:printcolumn:name="Posted",type=string,JSONPath=`.status.conditions[?(@.type=="Posted")].status`
type Entry struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec EntrySpec `json:"spec"`
	// +optional
	Status EntryStatus `json:"status,omitzero"`
}

// EntrySpec is what is posted.
type EntrySpec struct {
	// amount is added to the Ledger's balance. It may be negative.
	Amount int32 `json:"amount"`
}

// EntryStatus says whether the Ledger has the entry.
type EntryStatus struct {
	// conditions has Posted.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// EntryList is a list of Entries.
//
// +kubebuilder:object:root=true
type EntryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Entry `json:"items"`
}

// Ledger is the record of a namespace's Entries. It owns them.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Balance",type=integer,JSONPath=`.status.balance`
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'ledger'",message="a namespace has one Ledger, named ledger"
type Ledger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Status LedgerStatus `json:"status,omitempty"`
}

// LedgerStatus is what has been posted.
type LedgerStatus struct {
	// entries are the amounts, by the Entry's name.
	Entries map[string]int32 `json:"entries,omitempty"`
	// balance is their sum.
	Balance int64 `json:"balance"`
}

// LedgerList is a list of Ledgers.
//
// +kubebuilder:object:root=true
type LedgerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Ledger `json:"items"`
}
