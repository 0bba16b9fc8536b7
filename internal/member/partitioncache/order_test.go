package partitioncache

import (
	"slices"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// revokedAt returns the state of a member that has seen partition 0 taken from another at a resourceVersion.
func revokedAt(version string) inflight.Snapshot {
	tracker := inflight.NewTracker(time.Second)
	tracker.SetRing(&v1alpha1.Ring{
		Status: v1alpha1.RingStatus{Epoch: 1, Members: []v1alpha1.MemberStatus{{LeaseUID: "other", Partitions: "0"}}},
	})
	tracker.SetRing(&v1alpha1.Ring{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}, Status: v1alpha1.RingStatus{Epoch: 2},
	})
	return tracker.Snapshot()
}

func TestWhichGainedObjectsCountAsEdits(t *testing.T) {
	for name, c := range map[string]struct {
		change filterChange
		state  inflight.Snapshot
		want   []string
	}{
		"none at the head of the queue": {filterChange{guarded: true}, revokedAt("20"), nil},
		"all that changed with no holder": {
			filterChange{guarded: true}, revokedAt("5"), []string{"12", "11", "10", "9", "8", "7", "6"},
		},
		"the newest behind an earlier gain": {
			filterChange{guarded: true, backlog: true}, revokedAt("20"), []string{"12", "11", "10", "9", "8"},
		},
		"the newest dependents":               {filterChange{}, revokedAt("20"), []string{"12", "11", "10", "9", "8"}},
		"none of a partition that nobody had": {filterChange{}, inflight.Snapshot{}, nil},
	} {
		read := &listing{}
		for version := range 12 {
			read.items = append(read.items, configMap(0, strconv.Itoa(version+1), ""))
		}
		c.change.read, c.change.watch = read, &partitionWatch{source: source{labels: testLabels}}
		c.change.next = filter{sharded: true, partitions: v1alpha1.FirstPartitions(1)}
		orderGains([]*filterChange{&c.change}, c.state)
		var edits []string
		for _, obj := range read.items {
			if version := obj.GetResourceVersion(); !read.isGain(Entry{Version: version}) {
				edits = append(edits, version)
			}
		}
		if !slices.Equal(edits, c.want) {
			t.Errorf("%s: the versions %v count as edits, want %v", name, edits, c.want)
		}
	}
}
