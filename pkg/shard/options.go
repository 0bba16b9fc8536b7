package shard

import (
	"cmp"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RinglessMode says what a Member does while there is no Ring.
type RinglessMode int

const (
	// Wait does no work until there is a Ring.
	Wait RinglessMode = iota
	// Elect has one elected replica work on every object while there is no Ring, or no CRD for Rings. That
	// replica hands over once a Ring is ready and its objects are stamped. A member that was made by [Join]
	// stands only while its manager is the leader, so with no Ring it does not overlap with an unsharded version either.
	Elect
)

// Options configure a Member. Only Ring is required.
type Options struct {
	// Ring is the name of a Ring whose members.type is Leases.
	Ring string

	// WithoutRing says what happens while the Ring does not exist. The default is [Wait].
	WithoutRing RinglessMode

	// ElectionNamespace holds the Leases of [Elect], and should be the Ring's members.namespace. The default
	// is the Pod's namespace, or outside a Pod the kubeconfig's. It must be the same on every replica.
	ElectionNamespace string

	// Name is the recognisable part of the member's name, which is <ring>-<name>-<random>.
	// The default is the host name, which in a Pod is the Pod's.
	Name string

	// LeaseDuration is how long the partitions of a crashed member go unserved. It is a whole number
	// of seconds from 1 to 300; the default is 15. A member that cannot renew for four fifths of it
	// stops working, so it must be longer than the API server's worst pause.
	LeaseDuration time.Duration

	// GracePeriod is how long a reconcile may go on once its object has been taken away, or the
	// member told to stop, before its context is cancelled. The default is 10 seconds. With a large share it
	// begins up to 11 seconds later: see SliceSize. Keep the sum below the manager's GracefulShutdownTimeout.
	GracePeriod time.Duration

	// SliceSize is how many objects the member hands over at a time. It goes on serving the rest meanwhile, for ten
	// seconds at most, also once it is told to stop, unless it is from [NewForConfig]. The default is 2,500, which suits
	// objects of a few kilobytes. With a SliceSize above its number of objects, it lets go of everything at once.
	SliceSize int

	// Revision names this version of the program, so that a rolling update moves each partition once. The
	// default is $SIGNET_REVISION, or else the template hash in the name of a Deployment's Pod. If that name is too long
	// to hold the hash, the program's binary stands in for it.
	Revision string

	// Pool names the pool of the Ring that this member serves, to the exclusion of all else. The default is $SIGNET_POOL,
	// or else none.
	Pool string

	// Weight sets the member's share in proportion to the others', from 1 to 100. The default is $SIGNET_WEIGHT, or else
	// 1.
	Weight int

	// DisableTerminationLog keeps the member's line out of the container's termination log. A crash is then
	// noticed only after LeaseDuration, but terminationMessagePolicy: FallbackToLogsOnError works.
	DisableTerminationLog bool

	// Cache and NewCache are the member's, as manager.Options has them for the manager. A manager does not reveal
	// its own, so a member is refused if the manager has any and neither of these is set. A transform must be
	// idempotent, as client-go asks: it runs as a listed object arrives, and again as that is stored.
	Cache    cache.Options
	NewCache cache.NewCacheFunc

	// Client and NewClient are the same for the member's client.
	Client    client.Options
	NewClient client.NewClientFunc

	// DisableLiveReads stops a Get of a sharded kind from asking the API server when the cache lacks
	// the object. That saves a request, but an object of another member then looks as if it did not exist.
	DisableLiveReads bool
}

// electionNamespace returns nothing if the member is never elected.
func (o Options) electionNamespace() (string, error) {
	switch o.WithoutRing {
	case Wait:
		return "", nil
	case Elect:
		// Without a kubeconfig or a Pod there is an error, and the default namespace applies.
		ambient, _, _ := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
			clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{},
		).Namespace()
		return cmp.Or(o.ElectionNamespace, os.Getenv("POD_NAMESPACE"), ambient, metav1.NamespaceDefault), nil
	default:
		return "", fmt.Errorf("shard.Options.WithoutRing must be shard.Wait or shard.Elect, not %d", o.WithoutRing)
	}
}
