package shard

import (
	"context"
	"fmt"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/access"
)

func newControlClient(mgr manager.Manager) (client.WithWatch, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(v1alpha1.AddToScheme, coordinationv1.AddToScheme, authorizationv1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	// A renewal must not queue behind the reconcilers' requests.
	config := rest.CopyConfig(mgr.GetConfig())
	config.QPS, config.RateLimiter = -1, nil
	return client.NewWithWatch(config, client.Options{Scheme: scheme, Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
}

// watchRing shows the gate each version of the Ring, in order.
func (m *Member) watchRing(ctx context.Context) {
	byName := func(opts metav1.ListOptions) []client.ListOption {
		return []client.ListOption{&client.ListOptions{Raw: &opts}, client.MatchingFields{metav1.ObjectNameField: m.opts.Ring}}
	}
	_, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ObjectType: &v1alpha1.Ring{},
		ListerWatcher: &toolscache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
				rings := &v1alpha1.RingList{}
				return rings, m.control.List(ctx, rings, byName(metav1.ListOptions{})...)
			},
			WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
				return m.control.Watch(ctx, &v1alpha1.RingList{}, byName(opts)...)
			},
		},
		Handler: toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(ring any) { m.gate.setRing(ring.(*v1alpha1.Ring)) },
			UpdateFunc: func(_, ring any) { m.gate.setRing(ring.(*v1alpha1.Ring)) },
			DeleteFunc: func(any) { m.gate.setRing(nil) },
		},
	})
	informer.RunWithContext(ctx)
}

// awaitRing returns the Ring once it exists and is not being deleted.
func (m *Member) awaitRing(ctx context.Context) (*v1alpha1.Ring, error) {
	for hint := time.After(time.Second); ; {
		now := m.gate.snapshot()
		if ring := now.ring; ring != nil && ring.DeletionTimestamp == nil {
			if m.leaseNamespace(ring) == "" {
				return nil, fmt.Errorf("cannot join Ring %s: its members.type is %s, not Leases", ring.Name, ring.Spec.Members.Type)
			}
			return ring, nil
		}
		select {
		case <-now.changed:
		case <-hint:
			m.log.Info("Waiting for the Ring to be created")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (m *Member) leaseNamespace(ring *v1alpha1.Ring) string {
	switch ring.Spec.Members.Type {
	case v1alpha1.MembersLeases:
		return ring.Spec.Members.Namespace
	case v1alpha1.MembersBuiltin:
		return m.opts.BuiltinNamespace
	default:
		return ""
	}
}

// right is some verbs on one resource.
type right struct {
	verbs []string
	on    authorizationv1.ResourceAttributes
}

func (m *Member) ringRights() []right {
	return []right{{[]string{"list", "watch"}, authorizationv1.ResourceAttributes{Group: v1alpha1.Domain, Resource: "rings", Name: m.opts.Ring}}}
}

// memberRights include patch on the Ring's resources, which is how a drain is answered.
func (m *Member) memberRights(ring *v1alpha1.Ring) []right {
	rights := []right{{
		[]string{"create", "get", "update"},
		authorizationv1.ResourceAttributes{Group: coordinationv1.GroupName, Resource: "leases", Namespace: m.leaseNamespace(ring)},
	}}
	if ring.Spec.Members.Type == v1alpha1.MembersBuiltin {
		return rights // The server reports what it lacks on the Ring, and serves the other resources.
	}
	for _, res := range ring.Spec.Resources {
		mapping, err := m.mappingOf(res.GroupResource())
		if err != nil {
			continue // The Ring's Ready condition reports a resource that is not served.
		}
		for _, namespace := range m.cachedNamespaces(mapping) {
			rights = append(rights, right{
				[]string{"get", "list", "watch", "patch"},
				authorizationv1.ResourceAttributes{Group: res.Group, Resource: res.Resource, Namespace: namespace},
			})
		}
	}
	return rights
}

// checkRights fails early and by name, where an informer would only retry.
func (m *Member) checkRights(ctx context.Context, rights []right) error {
	var missing []string
	for _, r := range rights {
		var verbs []string
		for _, r.on.Verb = range r.verbs {
			allowed, err := access.Allowed(ctx, m.control, r.on)
			if err != nil {
				return err
			}
			if !allowed {
				verbs = append(verbs, r.on.Verb)
			}
		}
		if len(verbs) == 0 {
			continue
		}
		item := strings.Join(verbs, ", ") + " on " + schema.GroupResource{Group: r.on.Group, Resource: r.on.Resource}.String()
		if r.on.Namespace != "" {
			item += " in namespace " + r.on.Namespace
		}
		missing = append(missing, item)
	}
	if len(missing) > 0 {
		return fmt.Errorf("cannot join Ring %s: missing rights to %s", m.opts.Ring, strings.Join(missing, "; "))
	}
	return nil
}
