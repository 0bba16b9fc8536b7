package status

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/text"
)

// shownEvents is how many of a Ring's Events a report has.
const shownEvents = 10

// Event is something that has happened to a Ring.
type Event struct {
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}

// latestEvents returns the last few of each Ring, oldest first.
func (r *Reporter) latestEvents(ctx context.Context) (map[types.UID][]Event, error) {
	var list corev1.EventList
	err := r.Cluster.Client.List(ctx, &list, client.InNamespace(metav1.NamespaceDefault), client.MatchingFields{
		"involvedObject.apiVersion": v1alpha1.GroupVersion.String(), "involvedObject.kind": "Ring",
	})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return timeOf(a).Compare(timeOf(b)) })
	byRing := map[types.UID][]Event{}
	for _, e := range list.Items {
		all := byRing[e.InvolvedObject.UID]
		all = append(all, Event{
			Time: timeOf(e), Type: e.Type, Reason: e.Reason, Message: text.Clip(e.Message, events.MaxNote),
		})
		byRing[e.InvolvedObject.UID] = all[max(0, len(all)-shownEvents):]
	}
	return byRing, nil
}

// timeOf allows for another sender's Events, which may have no eventTime.
func timeOf(e corev1.Event) time.Time {
	if e.EventTime.IsZero() {
		return e.CreationTimestamp.UTC()
	}
	return e.EventTime.UTC()
}

func (r Ring) printEvents(page *display.Page) {
	if len(r.Events) == 0 {
		return
	}
	rows := []display.Row{display.Cells(display.Strong, "TIME", "EVENT", "MESSAGE")}
	for _, e := range r.Events {
		tone := display.Plain
		if e.Type == corev1.EventTypeWarning {
			tone = display.Caution
		}
		rows = append(rows, display.Cells(tone, e.Time.Format(time.RFC3339), e.Reason, e.Message))
	}
	page.Gap()
	page.Table(rows...)
}
