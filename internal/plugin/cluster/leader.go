package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// leaderLease is renewed by the server that writes the Rings' status.
const leaderLease = "signet-leader"

// Leader is what the server's Lease says. A Ring's conditions cannot say it: they outlive their writer.
type Leader struct {
	// State is Live, Silent or Gone.
	State State
	// Namespace is empty if there is no Lease anywhere, and nothing else names the server's.
	Namespace string
	// Holder is empty if the Lease is released or missing.
	Holder string
	// Renewed is by the server's own clock; zero if the Lease is missing.
	Renewed time.Time
	// Tenure is how long the holder had led by then.
	Tenure   time.Duration
	Duration time.Duration
}

func (l Leader) String() string {
	const none = "No Signet server is running: "
	switch when := l.Renewed.UTC().Format(time.RFC3339); {
	case l.State == Live:
		return fmt.Sprintf("The server %s leads, in namespace %s", l.Holder, l.Namespace)
	case l.State == Silent:
		return fmt.Sprintf(none+"the Lease %s/%s has not been renewed since %s", l.Namespace, leaderLease, when)
	case !l.Renewed.IsZero():
		return fmt.Sprintf(none+"the Lease %s/%s was released at %s", l.Namespace, leaderLease, when)
	case l.Namespace != "":
		return fmt.Sprintf(none+"there is no Lease %s in namespace %s", leaderLease, l.Namespace)
	default:
		return none + "no namespace has the Lease " + leaderLease
	}
}

// Leader reads the server's Lease. It fails if it cannot tell whether there is one.
func (c *Cluster) Leader(ctx context.Context) (Leader, error) {
	namespace := c.statedNamespace()
	var searchErr error
	if namespace == "" {
		var leases coordinationv1.LeaseList
		if searchErr = c.Client.List(ctx, &leases, client.MatchingFields{metav1.ObjectNameField: leaderLease}); searchErr == nil {
			return newestLeader(leases.Items, c.Now()), nil
		}
	}
	lease := &coordinationv1.Lease{}
	switch err := c.Client.Get(ctx, client.ObjectKey{Namespace: cmp.Or(namespace, DefaultServerNamespace), Name: leaderLease}, lease); {
	case err == nil:
		return readLeader(lease, c.Now()), nil
	case apierrors.IsNotFound(err) && namespace != "":
		return Leader{State: Gone, Namespace: namespace}, nil
	default:
		// That a guessed namespace has no Lease proves nothing.
		return Leader{State: Unknown}, fmt.Errorf("reading the Lease %s: %w", leaderLease, cmp.Or(searchErr, err))
	}
}

// newestLeader passes over a Lease that an earlier installation left in another namespace.
func newestLeader(leases []coordinationv1.Lease, now time.Time) Leader {
	if len(leases) == 0 {
		return Leader{State: Gone}
	}
	newest := slices.MaxFunc(leases, func(a, b coordinationv1.Lease) int { return renewedAt(&a).Compare(renewedAt(&b)) })
	return readLeader(&newest, now)
}

func readLeader(lease *coordinationv1.Lease, now time.Time) Leader {
	leader := Leader{
		State: Live, Namespace: lease.Namespace, Holder: ptr.Deref(lease.Spec.HolderIdentity, ""), Renewed: renewedAt(lease),
		Duration: time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second,
	}
	if acquired := lease.Spec.AcquireTime; acquired != nil {
		leader.Tenure = leader.Renewed.Sub(acquired.Time)
	}
	if leader.Holder == "" {
		leader.State = Gone
	} else if now.Sub(leader.Renewed) > leader.Duration {
		leader.State = Silent
	}
	return leader
}
