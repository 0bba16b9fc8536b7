// Package table holds the format of a Ring's partition table, and the rules that keep two members from working on one
// partition. It does no I/O and reads no clock.
//
// Begin works out whose rows stay. Step.Towards then moves partitions towards a target, and is safe for any target that
// gives no partition to two members. Choosing one is the job of package balance.
package table

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

type set = v1alpha1.PartitionSet

// Table is a Ring's partition table. Epoch 0 means that there is none.
type Table struct {
	Epoch int64
	// Rows are in the order of their names.
	Rows []Row
}

// Row is one member of a Table. The fields are those of v1alpha1.MemberStatus.
type Row struct {
	Name           string
	LeaseUID       types.UID
	LeaseDuration  time.Duration
	Partitions     set
	Releasing      set
	ReleasingEpoch int64
}

// IsReleasing reports whether the table waits for the member's answer.
func (r Row) IsReleasing() bool { return !r.Releasing.IsEmpty() }

// MayBeReleasing returns Releasing, and if that has all of spec.partitions, every pinned number too. Such a row may
// follow a lost table, and with it the pins were lost: one that the Ring no longer has can come back before the member
// has let go.
func (r Row) MayBeReleasing(partitions int) v1alpha1.PartitionSet {
	if v1alpha1.FirstPartitions(partitions).Difference(r.Releasing).IsEmpty() {
		return everyPartition.Difference(r.Partitions)
	}
	return r.Releasing
}

var everyPartition = v1alpha1.FirstPartitions(v1alpha1.MaxPartitions)

// Read reads a Ring's status. If the table is malformed or grants a partition twice, it returns no table.
func Read(status *v1alpha1.RingStatus) Table {
	table := Table{Epoch: status.Epoch}
	var granted set
	for _, member := range status.Members {
		partitions, err := v1alpha1.ParsePartitionSet(member.Partitions)
		if err != nil || !granted.Intersection(partitions).IsEmpty() {
			return Table{}
		}
		releasing, err := v1alpha1.ParsePartitionSet(member.Releasing)
		if err != nil {
			return Table{}
		}
		granted = granted.Union(partitions)
		table.Rows = append(table.Rows, Row{
			Name: member.Name, LeaseUID: member.LeaseUID,
			LeaseDuration: time.Duration(member.LeaseDurationSeconds) * time.Second,
			Partitions:    partitions, Releasing: releasing, ReleasingEpoch: member.ReleasingEpoch,
		})
	}
	return table
}

// Write puts the table into a Ring's status.
func (t Table) Write(status *v1alpha1.RingStatus) {
	status.Epoch, status.Members, status.MemberCount = t.Epoch, nil, new(int32(len(t.Rows)))
	for _, row := range t.Rows {
		status.Members = append(status.Members, v1alpha1.MemberStatus{
			Name: row.Name, LeaseUID: row.LeaseUID, LeaseDurationSeconds: int32(row.LeaseDuration / time.Second),
			Partitions: row.Partitions.String(), Releasing: row.Releasing.String(), ReleasingEpoch: row.ReleasingEpoch,
		})
	}
}

// Granted returns the partitions that some member may act on.
func (t Table) Granted() v1alpha1.PartitionSet {
	var granted set
	for _, row := range t.Rows {
		granted = granted.Union(row.Partitions)
	}
	return granted
}

// RowOf returns the row of the member with that Lease. It is empty if there is none.
func (t Table) RowOf(lease types.UID) Row {
	for _, row := range t.Rows {
		if row.LeaseUID == lease && t.Epoch > 0 {
			return row
		}
	}
	return Row{}
}
