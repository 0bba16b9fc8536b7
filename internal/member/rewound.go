package member

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/internal/kube/request"
)

// Rewound ends the member for good, because etcd has been restored. All work is cancelled at once, and HoldLease
// returns the cause. The program must exit, since its caches hold a future that never was.
//
// The Lease is left to run out. That gives a member which the snapshot does not know of the time to stop too.
func (m *Member) Rewound(cause error) {
	m.endTimeline(cause)
	m.Tracker.ExpireLease()
}

// checkTime takes an object as it was known, and as a consistent read or a write has found it since.
func (m *Member) checkTime(subject string, known, found metav1.Object) error {
	seen, now := known.GetResourceVersion(), found.GetResourceVersion()
	if request.Newer(seen, now) {
		m.Rewound(request.RewoundError{Subject: subject, Seen: seen, Found: now})
	}
	return context.Cause(m.timeline)
}
