//go:build flux

package flux_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const selectorFlag = "--watch-label-selector="

// shareOf returns the partitions whose objects a command line selects. A process that has ended has no command line.
func (r *replicaSet) shareOf(commandLine string) (share v1alpha1.PartitionSet) {
	r.t.Helper()
	_, text, found := strings.Cut(strings.ReplaceAll(commandLine, "\x00", " "), selectorFlag)
	if !found {
		return share
	}
	text, _, _ = strings.Cut(text, " --")
	selector, err := labels.Parse(text)
	testbed.Must(r.t, err)
	for p := range v1alpha1.MaxPartitions {
		if selector.Matches(labels.Set{v1alpha1.PartitionLabel(launcherRing): strconv.Itoa(p)}) {
			share.Insert(p)
		}
	}
	return share
}

// records returns the names of the records of children's starts. Each is <replica>.<process id>.
func (r *replicaSet) records() (names []string) {
	r.t.Helper()
	entries, err := os.ReadDir(r.starts)
	testbed.Must(r.t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// runningShares returns what each replica's child selects now, according to the kernel.
func (r *replicaSet) runningShares() map[string]v1alpha1.PartitionSet {
	r.t.Helper()
	shares := map[string]v1alpha1.PartitionSet{}
	for _, record := range r.records() {
		name, pid, _ := strings.Cut(record, ".")
		commandLine, _ := os.ReadFile(filepath.Join("/proc", pid, "cmdline")) // It fails once the child has gone.
		if share := r.shareOf(string(commandLine)); !share.IsEmpty() {
			shares[name] = share
		}
	}
	return shares
}

// holderOf returns the replica whose child selects a Kustomization.
func (r *replicaSet) holderOf(key string) *replica {
	r.t.Helper()
	partition, err := strconv.Atoi(r.list(kustomizations)[key].GetLabels()[v1alpha1.PartitionLabel(launcherRing)])
	testbed.Must(r.t, err)
	shares := r.runningShares()
	for _, p := range r.running {
		if share := shares[p.name]; share.Has(partition) {
			return p
		}
	}
	r.t.Fatalf("no child selects %s", key)
	return nil
}

var errOverlap = errors.New("two running children selected the same partitions")

// checkSelectorsDisjoint fails if two children that ran at once have ever selected one partition. An overlap can
// begin only when a child starts, so the records miss none. It also returns how many pairs ran at once.
func (r *replicaSet) checkSelectorsDisjoint() (pairs int, err error) {
	r.t.Helper()
	for _, record := range r.records() {
		text, readErr := os.ReadFile(filepath.Join(r.starts, record))
		testbed.Must(r.t, readErr)
		first, others, _ := strings.Cut(string(text), "\n")
		own := r.shareOf(first)
		if own.IsEmpty() {
			err = errors.Join(err, fmt.Errorf("%s started with no selector of partitions: %s", record, first))
		}
		for line := range strings.Lines(others) {
			if other := r.shareOf(line); !other.IsEmpty() {
				pairs++
				if both := own.Intersection(other); !both.IsEmpty() {
					err = errors.Join(err, fmt.Errorf("%w when %s started: %s", errOverlap, record, both.String()))
				}
			}
		}
	}
	return pairs, err
}
