package shard

import (
	"context"
	"fmt"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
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
	for retry := (backoff{}); ctx.Err() == nil; {
		err := m.followRing(ctx)
		if err == nil || ctx.Err() != nil {
			retry = backoff{}
			continue
		}
		m.ringFailures.record("read the Ring", time.Now(), err)
		if retry.lasting() {
			m.log.Error(err, "Cannot watch the Ring; retrying")
		}
		retry.wait(ctx)
	}
}

// followRing reads the Ring and watches it for a while. The read is consistent, so it never goes
// back on what an earlier watch has shown.
func (m *Member) followRing(ctx context.Context) error {
	byName, rings := client.MatchingFields{metav1.ObjectNameField: m.opts.Ring}, &v1alpha1.RingList{}
	reading, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := m.control.List(reading, rings, byName); err != nil {
		return err
	}
	if len(rings.Items) == 0 {
		m.gate.setRing(nil)
	} else {
		m.gate.setRing(&rings.Items[0])
	}

	// Short, because a watch that has gone silent holds up other members' handovers too.
	const lifetime = 30 * time.Second
	events, err := openWatch(ctx, func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
		return m.control.Watch(ctx, &v1alpha1.RingList{}, &client.ListOptions{Raw: &opts}, byName)
	}, rings.ResourceVersion, lifetime)
	if err != nil {
		return err
	}
	defer events.Stop()
	return events.each(&m.ringFailures, func(event watch.Event) {
		if event.Type == watch.Deleted {
			m.gate.setRing(nil)
		} else if ring, ok := event.Object.(*v1alpha1.Ring); ok {
			m.gate.setRing(ring)
		}
	})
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
		mapping, err := mappingOf(m.GetRESTMapper(), res.GroupResource())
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

// allowed waits for an API server that is away, but not for one that refuses the credentials.
func (m *Member) allowed(ctx context.Context, request authorizationv1.ResourceAttributes) (bool, error) {
	for retry := (backoff{}); ; {
		attempt, cancel := context.WithTimeout(ctx, answerTimeout)
		allowed, err := access.Allowed(attempt, m.control, request)
		cancel()
		if err == nil || apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
			return allowed, err
		}
		if retry.lasting() {
			m.log.Error(err, "Cannot reach the API server; retrying")
		}
		if !retry.wait(ctx) {
			return false, err
		}
	}
}

// checkRights fails early and by name, where an informer would only retry.
func (m *Member) checkRights(ctx context.Context, rights []right) error {
	var missing []string
	for _, r := range rights {
		var verbs []string
		for _, r.on.Verb = range r.verbs {
			allowed, err := m.allowed(ctx, r.on)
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
