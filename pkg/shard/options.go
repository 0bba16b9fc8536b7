package shard

import (
	"time"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Options configure a Member. Only Ring is required.
type Options struct {
	// Ring is the name of a Ring whose members.type is Leases. The member waits for it to exist.
	Ring string

	// Name is the recognisable part of the member's name, which is <ring>-<name>-<random>.
	// The default is the host name, which in a Pod is the Pod's.
	Name string

	// LeaseDuration is how long the partitions of a crashed member go unserved. It is a whole number
	// of seconds from 1 to 300; the default is 15. A member that cannot renew for four fifths of it
	// stops working, so it must be longer than the API server's worst pause.
	LeaseDuration time.Duration

	// GracePeriod is how long a reconcile may go on once its object has been taken away, or the
	// member told to stop, before its context is cancelled. The default is 10 seconds. Keep it below
	// the manager's GracefulShutdownTimeout.
	GracePeriod time.Duration

	// Revision names this version of the program, so that a rolling update moves each partition once. The
	// default is $SIGNET_REVISION, or else the template hash in the name of a Deployment's Pod.
	Revision string

	// DisableTerminationLog keeps the member's line out of the container's termination log. A crash is then
	// noticed only after LeaseDuration, but terminationMessagePolicy: FallbackToLogsOnError works.
	DisableTerminationLog bool

	// Cache configures the member's cache. A manager does not reveal its own cache options, so pass
	// the same ones here to keep your namespaces, selectors and transforms.
	Cache cache.Options

	// Client configures the member's client, as manager.Options.Client does the manager's.
	Client client.Options

	// DisableLiveReads stops a Get of a sharded kind from asking the API server when the cache lacks
	// the object. That saves a request, but an object of another member then looks as if it did not exist.
	DisableLiveReads bool

	// LeaseAnnotations, if set, returns annotations to keep on the member's Lease. It is called at each
	// renewal and must not block. An empty value removes one. It cannot change those of the protocol.
	LeaseAnnotations func() map[string]string

	// BuiltinNamespace is the Signet server's namespace. The server sets it to join a Builtin ring;
	// other programs leave it empty.
	BuiltinNamespace string
}
