package ringcache

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// refreshInterval bounds how long a removed CRD or version goes unnoticed.
	refreshInterval = 30 * time.Second
	// retryInterval is how often a Ring looks for a resource that is not served yet.
	retryInterval = time.Second
)

// compiler makes entries. It has no lock, because the Cache's controller has one worker.
type compiler struct {
	namespace string
	discovery discoveryCache
	// doubted says, by Ring, whether discovery left anything open the last time.
	doubted map[string]bool
}

// compile returns a Ring's entry, which is old if that still stands.
func (c *compiler) compile(ring *v1alpha1.Ring, old *Entry) *Entry {
	rules, problems := c.rules(ring, old)
	if old != nil && rules == old.Rules && (old.Shards == nil || old.Shards.Epoch == ring.Status.Epoch) {
		return old
	}
	entry := &Entry{
		Rules: rules, Shards: rules.Shards(&ring.Status), Problems: problems, leaving: stamp.LeavingResources(ring),
		pins: placement.Pins(ring),
	}
	if old != nil && entry.StateFromProblems() == ringstatus.CannotTell {
		entry.lastGood = old.lastGood
		if len(old.Problems) == 0 {
			entry.lastGood = old
		}
	}
	return entry
}

// rules returns those of the old entry if they still stand.
func (c *compiler) rules(ring *v1alpha1.Ring, old *Entry) (*stamp.Rules, field.ErrorList) {
	current, maxAge := old.Describes(ring), refreshInterval
	if !current {
		maxAge = 0 // Its CRD may have come in the same apply.
	} else if old.unresolved() || c.doubted[ring.Name] {
		maxAge = retryInterval
	}
	r := &resolver{discoveryCache: &c.discovery, ring: ring, old: old, err: c.discovery.refresh(maxAge)}
	defer func() { c.doubted[ring.Name] = r.doubted }()
	if current && len(old.Problems) == 0 && r.stillResolves(old.Rules) {
		return old.Rules, nil
	}
	rules, problems := stamp.Compile(ring, c.namespace, r.resolve)
	same := func(a, b *field.Error) bool { return a.Error() == b.Error() }
	if current && slices.EqualFunc(old.Problems, problems, same) && r.stillResolves(old.Rules) &&
		len(old.Rules.Resources) == len(rules.Resources) {
		return old.Rules, old.Problems
	}
	return rules, problems
}
