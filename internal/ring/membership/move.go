package membership

import "github.com/signet-k8s/signet/api/v1alpha1"

// Shards says which shard holds each partition, by a Ring's table. It is nil on a Ring with no shard label, whose
// stamps do not depend on the table.
type Shards struct {
	// Epoch is that of the table; zero if there is none.
	Epoch int64

	byPartition [v1alpha1.MaxPartitions]string
	live        map[string]bool
}

// Shards reads the table in a Ring's status.
func (l Labels) Shards(status *v1alpha1.RingStatus) *Shards {
	if l.ShardLabel == "" {
		return nil
	}
	s := &Shards{Epoch: status.Epoch, live: map[string]bool{}}
	for _, member := range status.Members {
		s.live[member.Name] = true
		// A row that does not parse holds nothing, and the coordinator rewrites it.
		held, _ := v1alpha1.ParsePartitionSet(member.Partitions)
		for p := range held.All() {
			s.byPartition[p] = member.Name
		}
	}
	return s
}

// Place returns where the objects of a partition belong.
func (s *Shards) Place(partition int) Place {
	if s == nil {
		return Place{Partition: partition}
	}
	return Place{Partition: partition, Shard: s.byPartition[partition]}
}

// Live reports whether the table lists a shard.
func (s *Shards) Live(shard string) bool { return s != nil && s.live[shard] }

// Move says where an object belongs, and what else its next step depends on.
type Move struct {
	To     Place
	Shards *Shards
	// Root is whether the object names no owner, and HasOwner whether one that it names exists.
	Root, HasOwner, Deleting bool
}

// Outcome is what one step of a Move does.
type Outcome struct {
	// Moves is whether the step changes where the object's dependents belong. They must move first.
	Moves bool
	// Draining is whether the object waits for its holder to let go after the step.
	Draining bool
}
