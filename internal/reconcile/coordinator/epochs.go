package coordinator

import (
	"context"
	"errors"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/table"
)

// maxEpoch is far above any real epoch. An answer beyond it is ignored, because no table could follow it.
const maxEpoch = 1 << 62

var errCacheBehind = errors.New("the cached Ring is out of date")

// written is the last table that this server has written for a Ring.
type written struct {
	ring  types.UID
	epoch int64
}

// readMembers fills in the state's Leases and FirstEpoch. A table that is older than one which somebody has seen has
// been put back, by a restore or by hand. It counts as lost, so every member must let go of everything before any is
// granted more.
func (r *reconciler) readMembers(
	ctx context.Context, ring *v1alpha1.Ring, state *balance.State,
) (map[string]*coordinationv1.Lease, error) {
	leases, err := r.leases.read(ctx, ring, state)
	if err != nil {
		return nil, err
	}
	newest := newestEpoch(ring.UID, r.written.Get(ring.Name), state.Leases)
	state.FirstEpoch = firstEpoch(ring, newest)
	if state.Table.Epoch == 0 || newest <= state.Table.Epoch {
		return leases, nil
	}
	current := &v1alpha1.Ring{}
	if err := r.leases.live.Get(ctx, client.ObjectKeyFromObject(ring), current); err != nil {
		return nil, errors.Join(errCacheBehind, err)
	}
	if current.ResourceVersion != ring.ResourceVersion {
		return nil, errCacheBehind
	}
	ctrl.LoggerFrom(ctx).Info("The table has gone back; starting a new one", "epoch", state.Table.Epoch, "seen", newest)
	state.Table, state.Leases = table.Table{}, nil
	return r.readMembers(ctx, ring, state)
}

// newestEpoch returns the highest that a Ring is known to have had, or 0.
func newestEpoch(ring types.UID, last written, leases []balance.Lease) (newest int64) {
	if last.ring == ring {
		newest = last.epoch
	}
	for _, lease := range leases {
		if lease.Answer.RingUID == ring && lease.Answer.Epoch < maxEpoch {
			newest = max(newest, lease.Answer.Epoch)
		}
	}
	return newest
}

// firstEpoch is 1 for a new Ring. A Ring whose table was lost must not reuse an epoch, or an answer to the old table
// could be taken for an answer to the new one. Every epoch took a write of the Ring, so its resourceVersion is above
// them all, unless etcd has been restored.
func firstEpoch(ring *v1alpha1.Ring, newest int64) int64 {
	if newest == 0 && ring.Status.Epoch == 0 && !controllerutil.ContainsFinalizer(ring, v1alpha1.RingFinalizer) {
		return 1
	}
	version, err := strconv.ParseInt(ring.ResourceVersion, 10, 64)
	if err != nil {
		version = time.Now().UnixMilli()
	}
	return max(version, ring.Status.Epoch, newest) + 1
}
