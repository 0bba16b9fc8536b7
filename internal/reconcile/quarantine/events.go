package quarantine

import (
	"context"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
)

// announce sends an Event on the Ring, and one on the object, for each quarantine that has begun or ended. A new leader
// does not repeat those that the Ring already shows.
func (r *reconciler) announce(ctx context.Context, ring *v1alpha1.Ring, rules *stamp.Rules, entries []entry) {
	last := r.announced.Get(ring.Name)
	r.announced.Set(ring.Name, append([]entry{}, entries...))
	if last == nil && ringstatus.Reason(ring, v1alpha1.ConditionQuarantined) != "" {
		return
	}
	sender := events.ForRing(r.client, ring.Name, "quarantine", "leader")
	send := func(about entry, e events.Event) {
		e.Regarding = events.Reference(v1alpha1.GroupVersion.WithKind("Ring"), ring)
		sender.Send(ctx, e)
		if about.object == nil {
			return
		}
		if id, found := idOf(rules, *about.object); found {
			if obj, _ := r.objects.Get(ctx, id); obj != nil {
				e.Regarding = events.Reference(id.Resource.GroupVersionKind(), obj)
				sender.Send(ctx, e)
			}
		}
	}
	for _, e := range missingFrom(last, entries) {
		send(e, events.Event{Warning: true, Reason: v1alpha1.EventQuarantined, Note: e.String() + ", so nobody works on it"})
	}
	for _, e := range missingFrom(entries, last) {
		send(e, events.Event{Reason: v1alpha1.EventReleased, Note: e.name + " is no longer in quarantine"})
	}
}

// missingFrom returns the first few entries that others lack. Thousands may be labelled by hand at once.
func missingFrom(others, entries []entry) (missing []entry) {
	known := make(map[string]bool, len(others))
	for _, e := range others {
		known[e.name] = true
	}
	for _, e := range entries {
		if !known[e.name] && len(missing) < namesInMessage {
			missing = append(missing, e)
		}
	}
	return missing
}
