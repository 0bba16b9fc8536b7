package shard

import (
	"context"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/pkg/shard/internal/trial"
)

// quarantineDelay is the wait of a request for an object that the Ring's status has in quarantine. No event of the
// object need follow its release.
const quarantineDelay = time.Second

// admit lets work call its reconciler, after which it must call leave. Otherwise leave is nil, and later says when to
// ask again.
func (m *Member) admit(ctx context.Context, work inflight.Work) (leave trial.Leave, later reconcile.Result) {
	object := work.Key.ObjectName()
	var held []v1alpha1.Suspect
	for _, suspect := range m.membership.Tracker.Suspects() {
		switch {
		case suspect.IsHeld() && suspect.Is(object):
			return nil, reconcile.Result{RequeueAfter: quarantineDelay}
		case !suspect.IsHeld() && suspect.Reason == v1alpha1.ReasonCrashes && m.mayWorkOn(suspect.Object):
			held = append(held, suspect)
		}
	}
	leave = m.gate.Enter(ctx, activity.Work{ObjectName: object, Partition: work.Partition}, held)
	return leave, reconcile.Result{RequeueAfter: requeueDelay}
}

func (m *Member) mayWorkOn(object *v1alpha1.ObjectName) bool {
	if object == nil {
		return false
	}
	seen, cached, _ := m.cache.Locate(inflight.KeyOf(*object))
	return cached && !seen.Draining
}

func (m *Member) reportCleared(ids []string) {
	m.membership.Tracker.SetNote(v1alpha1.AnnotationCleared, strings.Join(ids, ","))
}
