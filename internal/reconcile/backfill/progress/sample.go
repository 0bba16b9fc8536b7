package progress

import (
	"cmp"
	"slices"
	"strings"

	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
)

const namesInMessage = 3

// sample counts objects and keeps the first few by name, so that a message changes only when they do.
type sample struct {
	count int
	first []example
}

type example struct {
	object stamp.ID
	detail string
}

func (s *sample) add(e example) {
	s.count++
	if at, _ := slices.BinarySearchFunc(s.first, e.object, byName); at < namesInMessage {
		s.first = slices.Insert(s.first[:min(len(s.first), namesInMessage-1)], at, e)
	}
}

func byName(e example, id stamp.ID) int {
	return cmp.Or(strings.Compare(e.object.Resource.Kind, id.Resource.Kind),
		strings.Compare(e.object.Namespace, id.Namespace), strings.Compare(e.object.Name, id.Name))
}

// enumerate returns the sample as text. separator comes between a name and its detail.
func (s *sample) enumerate(separator string) string {
	var items []string
	for _, e := range s.first {
		items = append(items, e.object.String()+separator+e.detail)
	}
	return ringstatus.Summary{Count: s.count, First: items}.String()
}
