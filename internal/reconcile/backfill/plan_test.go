package backfill

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/stamp"
)

func TestPlan(t *testing.T) {
	here, there := stamp.Owner{Place: membership.Place{Partition: 1}}, stamp.Owner{Place: membership.Place{Partition: 2}}
	type change func(*situation)
	var (
		suspended change = func(s *situation) { s.suspended = true }
		deleted   change = func(s *situation) { s.obj.DeletionTimestamp = new(metav1.Now()) }
		outside   change = func(s *situation) { s.goal.InScope = false }
		leaving   change = func(s *situation) { s.obj.Resource.Leaving = true }
		listed    change = func(s *situation) { s.listed = true }
		arrived   change = func(s *situation) { s.followed, s.arrived = &there, true }
		lagging   change = func(s *situation) { s.followed = &there }
		stays     change = func(s *situation) { s.step.Moves = false }
		working   change = func(s *situation) { s.obstacle.State = progress.Busy }
		ownerGoes change = func(s *situation) { s.goal.Owner = &stamp.Owner{Moving: true} }
	)
	for name, c := range map[string]struct {
		changes []change
		want    action
	}{
		"an owner that moves":       {nil, listDependents},
		"its dependents are listed": {[]change{listed}, moveDependents},
		"they have arrived":         {[]change{listed, arrived}, write},
		"one is still draining":     {[]change{listed, lagging}, awaitDependents},
		"but the owner is deleted":  {[]change{listed, lagging, deleted}, write},
		"its place has changed meanwhile": {
			[]change{listed, arrived, func(s *situation) { s.asOwner = here }}, moveDependents,
		},
		"it no longer moves":          {[]change{listed, lagging, stays}, write},
		"it stays":                    {[]change{stays}, write},
		"it can have no dependents":   {[]change{func(s *situation) { s.obj.Resource.Dependents = nil }}, write},
		"it has only just been named": {[]change{func(s *situation) { s.justNamed = true }}, write},
		"its own owner moves":         {[]change{ownerGoes}, awaitOwner},
		"and it is already there": {
			[]change{ownerGoes, func(s *situation) { s.step.Meta = s.obj.Metadata() }}, write,
		},
		"and it is that family's turn": {[]change{ownerGoes, listed, arrived}, write},
		"it is out of turn": {
			[]change{func(s *situation) { s.obstacle.State = progress.Ordered }}, awaitMembers,
		},
		"it is busy":                      {[]change{working}, awaitMembers},
		"it becomes busy during the move": {[]change{listed, arrived, working}, awaitMembers},
		"the Ring is not ready":           {[]change{suspended}, skip},
		"and the object is deleted":       {[]change{suspended, deleted}, write},
		"and seems out of scope":          {[]change{suspended, deleted, outside}, skip},
		"because its resource has left":   {[]change{suspended, deleted, outside, leaving}, write},
	} {
		s := situation{
			obj:  &stamp.Object{Resource: &stamp.Resource{Dependents: []*stamp.Resource{{}}}},
			goal: stamp.Goal{InScope: true}, asOwner: there,
			step: stamp.Step{
				Meta: stamp.Metadata{Labels: map[string]string{"partition": "2"}}, Outcome: membership.Outcome{Moves: true},
			},
		}
		for _, apply := range c.changes {
			apply(&s)
		}
		if got := plan(s); got != c.want {
			t.Errorf("%s: got action %d, want %d", name, got, c.want)
		}
	}
}
