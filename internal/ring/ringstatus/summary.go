package ringstatus

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/text"
)

// Only the leader writes a Ring's status, so a Builtin member keeps these Summaries on its Lease.
const (
	// AnnotationContested has the objects on which another writer keeps undoing the member's writes.
	AnnotationContested = v1alpha1.Domain + "/contested"
	// AnnotationFailing has the objects whose reconcile keeps failing.
	AnnotationFailing = v1alpha1.Domain + "/failing"
)

// described is how many objects a Summary describes.
const described = 3

// Summary counts objects, and describes the first few in the order of the alphabet.
type Summary struct {
	Count int      `json:"count"`
	First []string `json:"first"`
}

// Summarize counts some items.
func Summarize[T fmt.Stringer](items []T) (s Summary) {
	for _, item := range items {
		s.Add(Summary{1, []string{item.String()}})
	}
	return s
}

// DecodeSummary reads what Encode returned. Any other text counts for nothing.
func DecodeSummary(encoded string) (s Summary) {
	if json.Unmarshal([]byte(encoded), &s) != nil || s.Count < len(s.First) {
		return Summary{}
	}
	return s
}

// Add counts another Summary's objects too.
func (s *Summary) Add(other Summary) {
	s.Count += other.Count
	s.First = slices.Sorted(slices.Values(slices.Concat(s.First, other.First)))
	s.First = s.First[:min(len(s.First), described)]
}

// Encode returns an annotation's value, which is empty for no objects.
func (s Summary) Encode() string {
	if s.Count == 0 {
		return ""
	}
	encoded, _ := json.Marshal(s) // A number and strings always encode.
	return string(encoded)
}

// String joins the objects that are described, and counts the rest.
func (s Summary) String() string {
	return text.JoinClauses(s.First, s.Count)
}
