//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/chaos/checker"
	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	partitions = 24

	// The members of libraryRing use the library, and those of launcherRing are launchers.
	libraryRing, builtinRing, launcherRing = "leases", "builtin", "launched"
)

// keyLabels are on every root. An edit of the Ring switches from one to the other, and so moves
// nearly every family.
var keyLabels = [2]string{"key", "other-key"}

// ring is one of the run's Rings. Its objects are in the namespace of the same name.
type ring struct {
	name            string
	builtin         bool
	replicas        int
	leaseNamespace  string
	root, dependent schema.GroupVersionKind
	// thinkTime is the longest wait between two steps of a user.
	thinkTime time.Duration

	// members has one more than replicas, as a spare. It is empty for a Builtin ring.
	members []*replica
	// rolling is held by a change of the members, and guards revision.
	rolling  sync.Mutex
	revision string

	// busy is held by a fault on the Ring or on its Leases, and guards the rest.
	busy         sync.Mutex
	key          int
	leaseDeleted time.Time
	// unedited is for checker.Ring.
	unedited map[string]string
}

func newRings(names []string) []*ring {
	core := corev1.SchemeGroupVersion.WithKind
	return slices.DeleteFunc([]*ring{
		{
			name: libraryRing, replicas: members, leaseNamespace: libraryRing, root: core("ConfigMap"),
			dependent: core("Secret"), thinkTime: time.Second,
		},
		{
			name: builtinRing, builtin: true, replicas: servers, leaseNamespace: testbed.Namespace,
			root: appsv1.SchemeGroupVersion.WithKind("Deployment"), dependent: core("ConfigMap"), thinkTime: time.Second,
		},
		// Each drain restarts a child. Its users are slower, so that a child lives for some seconds.
		{
			name: launcherRing, replicas: launchers, leaseNamespace: launcherRing, root: core("ConfigMap"),
			dependent: core("Secret"), thinkTime: 3 * time.Second,
		},
	}, func(r *ring) bool { return !slices.Contains(names, r.name) })
}

func (s *stage) ring(name string) *ring {
	return s.rings[slices.IndexFunc(s.rings, func(r *ring) bool { return r.name == name })]
}

func (r *ring) manifest() *v1alpha1.Ring {
	label := func(key string) string { return fmt.Sprintf("object.metadata.labels['%s']", key) }
	roots, _ := meta.UnsafeGuessKindToResource(r.root)
	dependents, _ := meta.UnsafeGuessKindToResource(r.dependent)
	finalizer, members := &v1alpha1.Finalizer{}, v1alpha1.Members{Type: v1alpha1.MembersBuiltin}
	if !r.builtin {
		finalizer.Name = history.Finalizer
		members = v1alpha1.Members{Type: v1alpha1.MembersLeases, Namespace: r.leaseNamespace}
	}
	var whenUnowned v1alpha1.UnownedPolicy
	if r.name == libraryRing {
		whenUnowned = v1alpha1.UnownedShare // The load makes some on purpose, which the Ring would otherwise report.
	}
	return &v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: r.name}, Spec: v1alpha1.RingSpec{
		Partitions: partitions, Members: members,
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: r.name}},
		Resources: []v1alpha1.Resource{
			{Group: roots.Group, Resource: roots.Resource, Finalizer: finalizer, KeyExpression: label(keyLabels[r.key])},
			{Resource: dependents.Resource, Finalizer: finalizer, WhenUnowned: whenUnowned, Owners: []v1alpha1.Owner{
				{Group: roots.Group, Resource: roots.Resource, NameExpression: label(history.LabelOwner)},
			}},
		},
	}}
}

// build returns a valid object of the Ring's root or dependent kind.
func (r *ring) build(kind schema.GroupVersionKind, m metav1.ObjectMeta) client.Object {
	m.Namespace = r.name
	switch kind.Kind {
	case "Deployment":
		return testbed.Deployment(m)
	case "Secret":
		return &corev1.Secret{ObjectMeta: m}
	default:
		return &corev1.ConfigMap{ObjectMeta: m}
	}
}

// healthy returns an error unless the Ring says that all is well, every replica has its share, and
// the webhook stamps.
func (r *ring) healthy(ctx context.Context, c client.Client) error {
	live := &v1alpha1.Ring{}
	if err := c.Get(ctx, client.ObjectKey{Name: r.name}, live); err != nil {
		return err
	}
	errs := []error{testbed.SharedEvenly(live, r.replicas)}
	for _, name := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionAssigned, v1alpha1.ConditionBackfilled} {
		if !meta.IsStatusConditionTrue(live.Status.Conditions, name) {
			errs = append(errs, fmt.Errorf("%s is %v", name, meta.FindStatusCondition(live.Status.Conditions, name)))
		}
	}
	probe := r.build(r.root, metav1.ObjectMeta{Name: "probe"})
	if err := c.Create(ctx, probe, client.DryRunAll); err != nil {
		errs = append(errs, err)
	} else if probe.GetLabels()[v1alpha1.PartitionLabel(r.name)] == "" {
		errs = append(errs, errors.New("the webhook does not stamp"))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("ring %s: %w", r.name, err)
	}
	return nil
}

// observe records, until ctx ends, whether the Ring is green and which objects wait for a member.
func (r *ring) observe(ctx context.Context, c client.Client, out *history.Writer) {
	for sleep(ctx, 2*time.Second) {
		live := &v1alpha1.Ring{}
		reading, cancel := context.WithTimeout(ctx, 3*time.Second)
		objects, err := r.objects(reading, c)
		err = errors.Join(err, client.IgnoreNotFound(c.Get(reading, client.ObjectKey{Name: r.name}, live)))
		cancel()
		if err != nil {
			continue // The checker does not count the gap.
		}
		conditions := live.Status.Conditions
		green := len(conditions) > 0 &&
			!slices.ContainsFunc(conditions, func(c metav1.Condition) bool { return c.Status != metav1.ConditionTrue })
		out.Add(history.Record{Type: history.Observed, Name: r.name, Green: green, Unserved: objects.Unserved()})
	}
}

// observeHolders records, until ctx ends, which processes each table grants partitions to, and what it isolates.
func (r *ring) observeHolders(ctx context.Context, c client.WithWatch, out *history.Writer) {
	for ; ctx.Err() == nil; sleep(ctx, time.Second) {
		_ = followTables(ctx, c, r.name, func(status v1alpha1.RingStatus) { // It fails while the API server is down.
			record := history.Record{Type: history.Granted}
			for _, row := range status.Members {
				if row.Partitions != "" { // A Lease is named <ring>-<process>-<random>.
					record.Holders = append(record.Holders, row.Name[len(r.name)+1:strings.LastIndex(row.Name, "-")])
				}
			}
			out.Add(record)
			for _, c := range status.Conditions {
				if c.Type == v1alpha1.ConditionQuarantined || strings.Contains(c.Message, "It gets another try after") {
					out.Add(history.Record{Type: history.Isolated, Name: r.name, Detail: c.Message})
				}
			}
		})
	}
}

// followTables passes on a Ring's present status and each later one, until the watch ends.
func followTables(ctx context.Context, c client.WithWatch, name string, see func(v1alpha1.RingStatus)) error {
	events, err := c.Watch(ctx, &v1alpha1.RingList{}, client.MatchingFields{"metadata.name": name})
	if err != nil {
		return err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		if ring, ok := event.Object.(*v1alpha1.Ring); ok {
			see(ring.Status)
		}
	}
	return nil
}

// snapshot reads the Ring's objects for the checker.
func (r *ring) snapshot(ctx context.Context, c client.Client) (checker.Ring, error) {
	snapshot, err := r.objects(ctx, c)
	snapshot.KeyLabel, snapshot.Unedited = keyLabels[r.key], r.unedited
	return snapshot, err
}

// objects leaves out the key, so it can be called while faults edit that.
func (r *ring) objects(ctx context.Context, c client.Client) (checker.Ring, error) {
	roots, rootsErr := r.list(ctx, c, r.root)
	dependents, err := r.list(ctx, c, r.dependent)
	return checker.Ring{
		Name: r.name, Builtin: r.builtin, Partitions: partitions,
		RootKind: r.root.Group + "/" + r.root.Kind, Roots: roots, Dependents: dependents,
	}, errors.Join(rootsErr, err)
}

func (r *ring) list(ctx context.Context, c client.Client, kind schema.GroupVersionKind) ([]checker.Object, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind)
	if err := c.List(ctx, list, client.InNamespace(r.name)); err != nil {
		return nil, err
	}
	objects := make([]checker.Object, len(list.Items))
	for i, item := range list.Items {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &objects[i]); err != nil {
			return nil, err
		}
	}
	return objects, nil
}
