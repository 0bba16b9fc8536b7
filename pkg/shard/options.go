package shard

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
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

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func (o *Options) complete() error {
	if problems := validation.IsDNS1123Label(o.Ring); len(problems) > 0 {
		return fmt.Errorf("shard.Options.Ring %q is not a Ring's name: %s", o.Ring, problems[0])
	}
	o.LeaseDuration = cmp.Or(o.LeaseDuration, 15*time.Second)
	if d := o.LeaseDuration; d < time.Second || d > v1alpha1.MaxLeaseDurationSeconds*time.Second || d%time.Second != 0 {
		return fmt.Errorf("the lease duration must be a whole number of seconds from 1 to %d, not %s", v1alpha1.MaxLeaseDurationSeconds, d)
	}
	if o.GracePeriod = cmp.Or(o.GracePeriod, 10*time.Second); o.GracePeriod < 0 {
		return fmt.Errorf("the grace period must not be negative, but is %s", o.GracePeriod)
	}
	if o.Name == "" {
		o.Name, _ = os.Hostname() // The name is only a courtesy.
	}
	name := notInName.ReplaceAllString(strings.ToLower(o.Name), "-")
	o.Name = cmp.Or(strings.Trim(name[:min(len(name), validation.DNS1123LabelMaxLength)], "-"), "member")
	return nil
}
