package testbed

import (
	"fmt"

	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// AwaitRingEvent waits for an Event of the scope's Ring whose note has all those parts. It returns how many the Ring
// then has with that reason.
func (s *Scope) AwaitRingEvent(reason string, parts ...string) (count int) {
	s.t.Helper()
	Eventually(s.t, func() error {
		var list eventsv1.EventList
		Must(s.t, s.Client.List(s.t.Context(), &list, client.InNamespace(metav1.NamespaceDefault),
			client.MatchingFields{"regarding.kind": "Ring", "regarding.name": s.Name, "reason": reason}))
		count = len(list.Items)
		var notes []string
		for _, event := range list.Items {
			if Contains(event.Note, parts...) == nil {
				return nil
			}
			notes = append(notes, event.Note)
		}
		return fmt.Errorf("no %s Event has %q: %q", reason, parts, notes)
	})
	return count
}
