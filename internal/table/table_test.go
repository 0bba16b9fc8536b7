package table_test

import (
	"testing"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
)

func TestAnImpossibleTableCountsAsNone(t *testing.T) {
	for name, members := range map[string][]v1alpha1.MemberStatus{
		"two holders":    {{Name: "a", Partitions: "0-5"}, {Name: "b", Partitions: "5-9"}},
		"bad partitions": {{Name: "a", Partitions: "all"}},
		"bad releasing":  {{Name: "a", Releasing: "9-1"}},
	} {
		if read := table.Read(&v1alpha1.RingStatus{Epoch: 9, Members: members}); read.Epoch != 0 || len(read.Rows) != 0 {
			t.Errorf("%s: read as %+v", name, read)
		}
	}
}
