package status

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/survey"
	"github.com/signet-k8s/signet/internal/stamp"
)

const namedWaiting = 5

// census counts objects by partition rather than by member, so it stays good through a rollout.
type census struct {
	Objects
	named       bool
	byPartition [v1alpha1.MaxPartitions]share
	byShard     map[string]share

	problems   field.ErrorList
	forbidden  error
	freshUntil time.Time
}

type share struct{ objects, draining int }

func (s share) plus(other share) share {
	return share{s.objects + other.objects, s.draining + other.draining}
}

func takeCensus(ctx context.Context, c *cluster.Cluster, ring *v1alpha1.Ring, namespace string) (*census, error) {
	began := time.Now()
	rules, problems := c.Rules(ring)
	count := &census{named: rules.ShardLabel != "", byShard: map[string]share{}, problems: problems}
	err := survey.Walk(ctx, rules, c.Source(namespace), func(f survey.Finding) { count.add(rules, f) })
	if apierrors.IsForbidden(err) {
		count.forbidden, err = err, nil
	}
	// Watching a large cluster spends a tenth of its time listing, at most.
	count.freshUntil = time.Now().Add(max(9*time.Since(began), pollInterval))
	return count, err
}

func (c *census) add(rules *stamp.Rules, f survey.Finding) {
	labels := f.Object.Labels
	if place, placed := rules.PlaceOf(labels); placed {
		one := share{objects: 1}
		if _, asked := labels[rules.ShardDrainLabel]; asked || labels[rules.DrainLabel] == v1alpha1.DrainRequested {
			one.draining = 1
		}
		c.Stamped++
		c.byPartition[place.Partition] = c.byPartition[place.Partition].plus(one)
		c.byShard[place.Shard] = c.byShard[place.Shard].plus(one)
	}
	// Rules with problems lack the parts at fault, so their goals are not the Ring's.
	if len(c.problems) == 0 && !f.Object.Carries(f.Rest) {
		if c.Waiting++; c.Waiting <= namedWaiting {
			c.FirstWaiting = append(c.FirstWaiting, survey.Name(f.Object))
		}
	}
}

// shareOf goes by the label that the member selects on.
func (c *census) shareOf(member cluster.Member) (total share) {
	if c.named {
		return c.byShard[member.Name]
	}
	for p := range member.Partitions.All() {
		total = total.plus(c.byPartition[p])
	}
	return total
}
