package contest

import (
	"encoding/json"
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Annotation holds a Builtin member's Summary on its Lease, where the leader reads it.
const Annotation = v1alpha1.Domain + "/contested"

// named is how many objects a Summary describes.
const named = 3

// Summary counts contested objects, and describes the first few.
type Summary struct {
	Count int      `json:"count"`
	First []string `json:"first"`
}

// Add counts some contests.
func (s *Summary) Add(contests ...Contest) {
	other := Summary{Count: len(contests)}
	for _, c := range contests[:min(len(contests), named)] {
		other.First = append(other.First, c.String())
	}
	s.merge(other)
}

// AddEncoded counts what Encode returned. Any other text counts for nothing.
func (s *Summary) AddEncoded(text string) {
	var other Summary
	if json.Unmarshal([]byte(text), &other) == nil && other.Count > 0 {
		s.merge(other)
	}
}

func (s *Summary) merge(other Summary) {
	s.Count += other.Count
	s.First = slices.Sorted(slices.Values(slices.Concat(s.First, other.First)))
	s.First = s.First[:min(len(s.First), named)]
}

// Encode returns the value of the Annotation, which is empty if nothing is contested.
func (s *Summary) Encode() string {
	if s.Count == 0 {
		return ""
	}
	text, _ := json.Marshal(s) // A number and strings always encode.
	return string(text)
}
