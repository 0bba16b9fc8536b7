package member

import (
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

func requested(name, version string, partition int, seen int64) *drainRequest {
	return &drainRequest{
		name: types.NamespacedName{Name: name}, uid: types.UID(name), version: version, partition: partition,
		seen: time.Unix(seen, 0),
	}
}

func TestADrainStaysAsOldAsItIsKnownToHaveHadNoBreak(t *testing.T) {
	var kept drainRequests
	list := func(drain *drainRequest) {
		var listed drainRequests
		listed.set(drain)
		kept.replace(listed)
	}
	for i, step := range []struct {
		take    func(*drainRequest)
		version string
		want    int64
	}{{kept.set, "1", 0}, {kept.set, "2", 0}, {list, "2", 0}, {list, "3", 3}} {
		step.take(requested("a", step.version, 0, int64(i)))
		if drains, _ := kept.in(v1alpha1.FirstPartitions(1)); len(drains) != 1 || drains[0].seen.Unix() != step.want ||
			drains[0].version != step.version {
			t.Fatalf("step %d left %+v, want one that was seen at %d", i, drains, step.want)
		}
	}
}

func TestDrainsBeyondTheLimitAreListedLater(t *testing.T) {
	one, two := v1alpha1.FirstPartitions(1), v1alpha1.FirstPartitions(2)
	kept := drainRequests{limit: 4, granted: one}
	check := func(what string, granted v1alpha1.PartitionSet, want int, wantList bool) {
		t.Helper()
		if drains, needsList := kept.in(granted); len(drains) != want || len(kept.byName) != want || needsList != wantList {
			t.Errorf("%s: %d drains of %d kept, and needsList is %t", what, len(drains), len(kept.byName), needsList)
		}
	}
	kept.set(requested("another's", "1", 1, 0))
	check("another member's drain", one, 0, false)
	check("after gaining its partition", two, 0, true)

	kept.replace(drainRequests{})
	for i := range 9 {
		kept.set(requested(strconv.Itoa(i), "1", 0, 0))
	}
	check("when full", two, 4, false)
	delete(kept.byName, types.NamespacedName{Name: "0"})
	delete(kept.byName, types.NamespacedName{Name: "1"})
	check("with room again", two, 2, true)
	check("after losing the partition", v1alpha1.PartitionSet{}, 0, false)
}
