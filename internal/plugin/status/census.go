package status

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/membership"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/stamp"
)

const namedWaiting = 5

// census counts objects by partition rather than by member, so it stays good through a rollout.
type census struct {
	Objects
	members membership.Kind
	byPlace map[membership.Place]share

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
	rules, problems := c.Stamper(ring)
	count := &census{members: rules.Members, byPlace: map[membership.Place]share{}, problems: problems}
	err := scan.Walk(ctx, rules, c.Source(namespace), func(f scan.Result) { count.add(rules.Rules, f) })
	if apierrors.IsForbidden(err) {
		count.forbidden, err = err, nil
	}
	// Watching a large cluster spends a tenth of its time listing, at most.
	count.freshUntil = time.Now().Add(max(9*time.Since(began), pollInterval))
	return count, err
}

func (c *census) add(rules *stamp.Rules, f scan.Result) {
	labels := f.Object.Labels
	if place, placed := rules.PlaceOf(labels); placed {
		one := share{objects: 1}
		if rules.DrainRequested(labels) {
			one.draining = 1
		}
		c.Stamped++
		c.byPlace[place] = c.byPlace[place].plus(one)
	}
	// Rules with problems lack the parts at fault, so their goals are not the Ring's.
	if len(c.problems) == 0 && !f.Object.Carries(f.Desired) {
		if c.Waiting++; c.Waiting <= namedWaiting {
			c.FirstWaiting = append(c.FirstWaiting, scan.Name(f.Object))
		}
	}
}

func (c *census) shareOf(member cluster.Member) (total share) {
	for place, objects := range c.byPlace {
		if c.members.Holds(member.Row, place) {
			total = total.plus(objects)
		}
	}
	return total
}
