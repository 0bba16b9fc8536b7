package coordinator

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/lease"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/table"
)

// leaseReader reads a Ring's Leases, and knows how long each has been unchanged or missing.
type leaseReader struct {
	cache, live     client.Reader
	serverNamespace string
	// missing says, by Ring, since when each of its members' Leases has been missing.
	missing syncmap.Map[string, map[types.UID]time.Time]
	clock   *lease.Clock
}

func (r *leaseReader) namespaceOf(ring *v1alpha1.Ring) string {
	return cmp.Or(ring.Spec.Members.Namespace, r.serverNamespace)
}

// read fills in the state's Leases and times. It returns the Leases as read, by name; they may be
// the cache's own.
func (r *leaseReader) read(
	ctx context.Context, ring *v1alpha1.Ring, state *balance.State,
) (map[string]*coordinationv1.Lease, error) {
	reader := r.cache
	if state.Table.Epoch == 0 {
		reader = r.live
	}
	var list coordinationv1.LeaseList
	if err := reader.List(ctx, &list, client.InNamespace(r.namespaceOf(ring)), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	rows := map[string]types.UID{}
	for _, row := range state.Table.Rows {
		rows[row.Name] = row.LeaseUID
	}
	members, selector := membership.Of(ring), selectorOf(ring)
	// A member that follows the table holds its partitions for as long as it renews, even if its Lease loses its label.
	counts := func(lease *coordinationv1.Lease) bool {
		return selector.Matches(labels.Set(lease.GetLabels())) || (members.AnswersTables && rows[lease.Name] == lease.UID)
	}
	leases := map[string]*coordinationv1.Lease{}
	for i := range list.Items {
		if lease := &list.Items[i]; counts(lease) {
			leases[lease.Name] = lease
		}
	}
	var err error
	state.MissingSince, err = r.findMissing(ctx, ring, state.Table, leases, counts)
	if err != nil {
		return nil, err
	}
	for _, lease := range leases {
		read := members.ReadLease(lease)
		seen := r.clock.See(lease, time.Now())
		read.UnchangedSince, read.ServingChanged = seen.Changed, seen.ServingChanged
		state.Leases = append(state.Leases, read)
	}
	state.Now = time.Now()
	return leases, nil
}

// findMissing asks the API server about each row whose Lease the cache lacks, because the cache may be behind.
func (r *leaseReader) findMissing(ctx context.Context, ring *v1alpha1.Ring, table table.Table,
	leases map[string]*coordinationv1.Lease,
	counts func(*coordinationv1.Lease) bool) (map[types.UID]time.Time, error) {
	known, missing := r.missing.Get(ring.Name), map[types.UID]time.Time{}
	r.missing.Set(ring.Name, missing)
	for _, row := range table.Rows {
		if lease := leases[row.Name]; lease != nil && lease.UID == row.LeaseUID {
			continue
		}
		if since, ok := known[row.LeaseUID]; ok {
			missing[row.LeaseUID] = since
			continue
		}
		lease := &coordinationv1.Lease{}
		err := r.live.Get(ctx, client.ObjectKey{Namespace: r.namespaceOf(ring), Name: row.Name}, lease)
		if err != nil && !apierrors.IsNotFound(err) {
			// What is known is kept, because asking about a thousand Leases may take more than one pass.
			maps.Copy(missing, known)
			return nil, err
		}
		if err == nil && lease.UID == row.LeaseUID && counts(lease) {
			leases[row.Name] = lease
		} else {
			missing[row.LeaseUID] = time.Now()
		}
	}
	return missing, nil
}

// selectorOf returns the selector of a Ring's Leases.
func selectorOf(ring *v1alpha1.Ring) labels.Selector {
	selector, err := membership.Of(ring).LeaseSelector()
	if err != nil {
		return labels.Nothing() // The Ready condition reports it.
	}
	return selector
}

func listed(ring *v1alpha1.Ring, name string) bool {
	return slices.ContainsFunc(ring.Status.Members, func(m v1alpha1.MemberStatus) bool { return m.Name == name })
}
