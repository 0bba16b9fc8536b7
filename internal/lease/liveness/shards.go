package liveness

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/text"
)

const namesInFault = 3

// Lease is the Lease of one of a shard's controllers.
type Lease struct {
	Name string
	// Controller is empty if the Lease does not say whose it is.
	Controller string
	// Expires is by the reader's clock. It is zero if the Lease has no holder.
	Expires time.Time
}

// Shards is what the Leases show of a Ring's shards at one time.
type Shards struct {
	// Listed are the shards in the Ring's spec, and Controllers those that its resources name.
	Listed, Controllers []string
	// Leases are by the value of their shard label.
	Leases map[string][]Lease
	Now    time.Time
}

// Health is the state of one shard.
type Health struct {
	Up bool
	// Runs has the Controller of each Lease that is being renewed, and Lapsed names the other Leases.
	Runs, Lapsed []string
	// Missing are the Ring's controllers that have no Lease in the shard.
	Missing []string
}

// Health judges a shard. It is down if it renews no Lease, if it does not run a controller that the Ring names, or if
// it has let a Lease lapse and another shard renews more. Without that comparison, the Leases that an uninstalled
// controller leaves behind would keep every shard down, and none could take over from another.
func (s Shards) Health(shard string) Health {
	var h Health
	for _, lease := range s.Leases[shard] {
		if s.isRenewed(lease) {
			h.Runs = append(h.Runs, lease.Controller)
		} else {
			h.Lapsed = append(h.Lapsed, lease.Name)
		}
	}
	runsAll := true
	for _, controller := range s.Controllers {
		if len(s.leasesOf(shard, controller)) == 0 {
			h.Missing = append(h.Missing, controller)
		}
		runsAll = runsAll && slices.Contains(h.Runs, controller)
	}
	isBehind := len(h.Lapsed) > 0 && s.mostRenewed() > len(h.Runs)
	h.Up = len(h.Runs) > 0 && runsAll && !isBehind
	return h
}

// Fault says what is wrong with a shard that runs in part. It is empty for any other.
func (h Health) Fault() string {
	if len(h.Runs) == 0 {
		return ""
	}
	var faults []string
	if len(h.Lapsed) > 0 {
		faults = append(faults, "it does not renew "+text.Enumerate(h.Lapsed, namesInFault))
	}
	if len(h.Missing) > 0 {
		faults = append(faults, fmt.Sprintf("it has no Lease whose label %s is %s", v1alpha1.LabelComponent,
			text.Enumerate(h.Missing, namesInFault)))
	}
	return strings.Join(faults, ", and ")
}

// Stopped reports whether a controller is known not to be at work in a shard. A shard that is down may still run it.
//
// If the controller is unnamed, or has no Lease there, the whole shard must have stopped: a controller whose Lease is
// deleted makes another, which may lack the labels. A shard that the Ring does not list need not have a Lease at all.
// While no listed shard renews anything, the Leases may be what is wrong.
func (s Shards) Stopped(shard, controller string) bool {
	leases := s.leasesOf(shard, controller)
	if controller == "" || len(leases) == 0 {
		leases = s.Leases[shard]
	}
	isKnown := len(leases) > 0 || slices.Contains(s.Listed, shard)
	return isKnown && s.mostRenewed() > 0 && !slices.ContainsFunc(leases, s.isRenewed)
}

func (s Shards) isRenewed(lease Lease) bool { return lease.Expires.After(s.Now) }

func (s Shards) renewed(shard string) []Lease {
	return slices.DeleteFunc(slices.Clone(s.Leases[shard]), func(lease Lease) bool { return !s.isRenewed(lease) })
}

func (s Shards) leasesOf(shard, controller string) []Lease {
	return slices.DeleteFunc(slices.Clone(s.Leases[shard]), func(lease Lease) bool {
		return lease.Controller != controller
	})
}

// mostRenewed returns the most Leases that any listed shard renews.
func (s Shards) mostRenewed() (most int) {
	for _, shard := range s.Listed {
		most = max(most, len(s.renewed(shard)))
	}
	return most
}

// firstExpiry returns when the first of the Leases that a shard renews runs out. It must renew one.
func (s Shards) firstExpiry(shard string) time.Time {
	return slices.MinFunc(s.renewed(shard), func(a, b Lease) int { return a.Expires.Compare(b.Expires) }).Expires
}
