package shardtest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
)

// Options configure a Ring. Config, SetUp and one of Ring and RingFile are required.
type Options struct {
	// Config is an administrator's, as envtest.Environment.Start returns it.
	Config *rest.Config

	// Scheme is the members' scheme. The default is client-go's.
	Scheme *runtime.Scheme

	// Ring needs only spec.resources. Its name defaults to "test", and its members to Leases in the
	// namespace "default". That namespace is created if it is missing. Its placement is ignored, since
	// the test decides where objects go.
	Ring *v1alpha1.Ring

	// RingFile is the path of a manifest that holds just the Ring.
	RingFile string

	// SetUp builds the controllers on one member, which is a *shard.Member. It is called for each member
	// that starts, so make a new reconciler in it: replicas in a cluster share no memory.
	// Do not also run the controllers on a plain manager, which would work on every object.
	SetUp func(manager.Manager) error

	// Member has the members' options. Its Ring, WithoutRing, Name, LeaseDuration and DisableTerminationLog are ignored.
	Member shard.Options
}

func (o *Options) complete() error {
	switch {
	case o.Config == nil:
		return errors.New("shardtest.Options.Config is required")
	case o.SetUp == nil:
		return errors.New("shardtest.Options.SetUp is required")
	case (o.Ring == nil) == (o.RingFile == ""):
		return errors.New("shardtest.Options needs exactly one of Ring and RingFile")
	}
	given := cmp.Or(o.Ring.DeepCopy(), &v1alpha1.Ring{})
	if o.RingFile != "" {
		manifest, err := os.ReadFile(o.RingFile)
		if err != nil {
			return fmt.Errorf("shardtest.Options.RingFile: %w", err)
		}
		if err := yaml.UnmarshalStrict(manifest, given); err != nil {
			return fmt.Errorf("%s does not hold a Ring: %w", o.RingFile, err)
		}
	}
	o.Ring = &v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(given.Name, "test")}, Spec: given.Spec}
	o.Ring.Spec.Placement = nil
	members := &o.Ring.Spec.Members
	members.Type = cmp.Or(members.Type, v1alpha1.MembersLeases)
	if members.Type != v1alpha1.MembersLeases {
		return fmt.Errorf("the Ring's members.type must be Leases, not %s", members.Type)
	}
	members.Namespace = cmp.Or(members.Namespace, metav1.NamespaceDefault)
	o.Scheme = cmp.Or(o.Scheme, clientgoscheme.Scheme)
	o.Member.Ring, o.Member.WithoutRing, o.Member.DisableTerminationLog = o.Ring.Name, shard.Wait, true
	// A slow machine must not cost a member its Lease.
	o.Member.LeaseDuration = v1alpha1.MaxLeaseDurationSeconds * time.Second
	return nil
}
