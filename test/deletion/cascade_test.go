package deletion_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestDependentsGoFirstAtAnyDepth(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]string{
		"one finalizer":  shop,
		"two finalizers": strings.Replace(shop, "- resource: configmaps\n", "- resource: configmaps\n  finalizer: {}\n", 1),
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, spec)
			a := s.deployment("a")
			config, leaf := s.configMap("config", label("app", "a")), s.configMap("leaf", label("app", "a"))
			secret := s.secret("secret", label("config", "config"), finalizer(foreign))
			s.deployment("b")
			bystander := s.configMap("bystander", label("app", "b"))
			s.awaitOwners(config, a)
			s.awaitOwners(leaf, a)
			s.awaitOwners(secret, config)

			s.delete(a, client.PropagationPolicy(metav1.DeletePropagationBackground))
			s.AwaitGone(leaf)
			s.awaitDeleting(secret)
			s.awaitReconciled(a, "False DeletingDependents: Waiting for", "ConfigMap/config", "at the latest")
			s.awaitEvent(a, "Normal DeletingDependents", "ConfigMap/config")
			s.read(config)

			s.letGo(secret)
			s.AwaitGone(config, a)
			s.expectAlive(bystander)
		})
	}
}

func TestForegroundDeletion(t *testing.T) {
	s := begin(t, shop)
	a := s.deployment("a")
	config := s.configMap("config", label("app", "a"), finalizer(foreign))
	s.awaitOwners(config, a)
	s.delete(a, client.PropagationPolicy(metav1.DeletePropagationForeground))
	s.awaitDeleting(config)
	// The reference does not block, so the garbage collector lets go and only Signet still waits.
	s.Await(a, func() error {
		if len(a.Finalizers) != 1 || a.Finalizers[0] != v1alpha1.ObjectFinalizer(s.Name) {
			return fmt.Errorf("the finalizers are %v", a.Finalizers)
		}
		return nil
	})
	s.awaitReconciled(a, "DeletingDependents", "ConfigMap/config")
	s.letGo(config)
	s.AwaitGone(config, a)
}

func TestOrphanDeletion(t *testing.T) {
	s := begin(t, shop)
	a := s.deployment("a")
	config := s.configMap("config", label("app", "a"))
	secret := s.secret("secret", label("config", "config"))
	s.awaitOwners(config, a)
	s.delete(a, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	s.AwaitGone(a)
	s.AwaitLabel(config, v1alpha1.OwnerLabel(s.Name), "")
	s.awaitCollector()
	s.awaitOwners(config)
	s.expectAlive(config, secret)
}

func TestDependentThatOrphansItsOwn(t *testing.T) {
	s := begin(t, shop)
	a := s.deployment("a")
	config := s.configMap("config", label("app", "a"), finalizer(metav1.FinalizerOrphanDependents))
	secret := s.secret("secret", label("config", "config"))
	s.awaitOwners(secret, config)
	s.awaitCollector()
	s.delete(a)
	s.AwaitGone(a, config)
	s.awaitCollector()
	s.expectAlive(secret)
}

func TestSecondLiveOwner(t *testing.T) {
	s := begin(t, shop)
	a := s.deployment("a")
	b := s.deployment("b")
	unlisted := create(s, &corev1.ServiceAccount{ObjectMeta: s.Meta("unlisted")})
	shared := s.configMap("shared", label("app", "a"), ownedBy(b))
	below := s.secret("below", label("config", "shared"))
	unreadable := s.configMap("unreadable", label("app", "a"), ownedBy(unlisted)) // The server may not read its owner.
	s.awaitOwners(shared, b, a)
	s.awaitOwners(below, shared)

	s.delete(a)
	s.AwaitGone(a)
	s.awaitOwners(shared, b)
	s.awaitOwners(unreadable, unlisted)
	s.expectAlive(shared, below, unreadable)

	s.delete(b)
	s.AwaitGone(b, shared, below)
}

func TestDependentOfTwoDoomedOwners(t *testing.T) {
	s := begin(t, shop)
	a := s.deployment("a")
	left, right := s.configMap("left", ownedBy(a)), s.configMap("right", ownedBy(a))
	secret := s.secret("secret", ownedBy(left), ownedBy(right), finalizer(foreign))
	s.delete(a)
	s.awaitDeleting(secret)
	s.awaitReconciled(a, "3 dependents: ConfigMap/left, ConfigMap/right, Secret/secret")
	s.expectAlive(left, right)
	s.letGo(secret)
	s.AwaitGone(left, right, a)
}

func TestControllerIsDeletedBeforeWhatItWouldReplace(t *testing.T) {
	s := begin(t, shop)
	a := s.deployment("a")
	config := s.configMap("config", controlledBy(a))
	secret := s.secret("secret", controlledBy(config), finalizer(foreign))
	s.awaitEvent(secret, "Stamped")
	s.awaitCollector()
	s.delete(a)
	s.awaitDeleting(secret)
	s.read(config)
	if config.DeletionTimestamp == nil {
		t.Error("the Secret was deleted while its controller lived")
	}
	s.read(a)
	s.letGo(secret)
	s.AwaitGone(config, a)
}

func TestTimeout(t *testing.T) {
	const timeout = 4 * time.Second
	s := begin(t, strings.Replace(shop, "10m", timeout.String(), 1))
	a := s.deployment("a")
	held := s.configMap("held", label("app", "a"), finalizer(foreign))
	s.awaitOwners(held, a)
	began := time.Now()
	s.delete(a)
	s.AwaitGone(a)
	if waited := time.Since(began); waited < timeout {
		t.Errorf("the owner went after %s", waited)
	}
	s.awaitEvent(a, "Warning DeletionTimedOut", "ConfigMap/held")
	s.awaitMetric("signet_deletion_timeouts_total", 1)
	s.awaitDeleting(held)
	if len(held.Finalizers) != 1 {
		t.Errorf("the dependent has the finalizers %v", held.Finalizers)
	}
}

func TestPausedOwnerKeepsItsDependents(t *testing.T) {
	s := begin(t, shop)
	a := s.deployment("a")
	config := s.configMap("config", label("app", "a"))
	s.awaitEvent(config, "Stamped")
	s.Patch(a, pause)
	s.awaitReconciled(a, "False Paused: Held by the label signet.dev/paused")
	s.awaitEvent(config, "Paused", "on its owner")

	s.delete(a)
	s.awaitReconciled(a, "False Paused", "Waiting for 1 dependent: ConfigMap/config")
	s.awaitMetric("signet_deletions_waiting", 1)
	s.expectAlive(config)
	s.Patch(a, resume)
	s.AwaitGone(config, a)
	s.awaitMetric("signet_deletions_waiting", 0)
}

func TestPausedOwnerGoesAtItsTimeout(t *testing.T) {
	s := begin(t, strings.Replace(shop, "10m", "1s", 1))
	a := s.deployment("a", label(v1alpha1.LabelPaused, "true"))
	config := s.configMap("config", ownedBy(a))
	s.delete(a)
	s.AwaitGone(a, config)
	s.awaitEvent(a, "DeletionTimedOut", "signet.dev/paused")
}

func TestPausedDependentHoldsWhatIsAboveIt(t *testing.T) {
	s := begin(t, shop)
	a := s.deployment("a")
	config, other := s.configMap("config", ownedBy(a)), s.configMap("other", ownedBy(a))
	secret := s.secret("secret", controlledBy(config), label(v1alpha1.LabelPaused, "true"))
	s.delete(a)
	s.AwaitGone(other)
	s.awaitReconciled(a, "2 dependents: ConfigMap/config, Secret/secret")
	s.expectAlive(config, secret)
	s.Patch(secret, resume)
	s.AwaitGone(secret, config, a)
}

func TestNamespaceFullOfFamilies(t *testing.T) {
	s := begin(t, strings.Replace(shop, "- resource: configmaps\n", "- resource: configmaps\n  finalizer: {}\n", 1))
	var families []client.Object
	for i := range 8 {
		name := fmt.Sprint("family-", i)
		families = append(families, s.deployment(name), s.configMap(name, label("app", name)),
			s.secret(name, label("config", name)))
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Name}}
	s.delete(namespace)
	// The namespace controller goes through every resource twice, with a pause of its own between.
	// Waiting for each round apart shows whether it is an object or that controller that is behind.
	s.AwaitGone(families...)
	s.AwaitGone(namespace)
	s.awaitMetric("signet_deletion_timeouts_total", 0)
}

func TestFinalizerInAnAppliedManifest(t *testing.T) {
	s := begin(t, shop)
	manifest := s.manifest(testbed.Deployment(s.Meta("a")), finalizer(v1alpha1.ObjectFinalizer(s.Name)))
	for range 2 {
		_, err := s.Kubectl(t.Context(), manifest, "apply", "--server-side", "-f", "-")
		testbed.Must(t, err)
	}
	config := s.configMap("config", label("app", "a"))
	s.awaitReconciled(testbed.Deployment(s.Meta("a")), "1 dependent")
	_, err := s.Kubectl(t.Context(), manifest, "delete", "--wait=false", "-f", "-")
	testbed.Must(t, err)
	s.AwaitGone(config, testbed.Deployment(s.Meta("a")))
}

func TestDeletionsFinishWhileTheRingIsNotReady(t *testing.T) {
	t.Parallel()
	for reason, addition := range map[string]string{
		v1alpha1.ReasonResourceNotFound: notServed,
		v1alpha1.ReasonMissingRights:    "- {resource: limitranges}\n",
		v1alpha1.ReasonInvalidSpec:      "- {resource: services, keyExpression: 'object.metadata.name +'}\n",
	} {
		t.Run(reason, func(t *testing.T) {
			s := begin(t, shop)
			a := s.deployment("a")
			config := s.configMap("config", label("app", "a"), finalizer(foreign))
			s.awaitOwners(config, a)
			s.EditRing(shop + addition)
			s.AwaitCondition(v1alpha1.ConditionReady, reason)
			s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonSuspended)

			s.delete(a)
			s.awaitDeleting(config)
			s.awaitReconciled(a, "DeletingDependents")
			s.letGo(config)
			s.AwaitGone(a)
		})
	}
}

// A typo takes the resource out of the spec and makes the Ring not ready, both at once.
func TestDeletionsFinishAfterATypoInTheRing(t *testing.T) {
	t.Parallel()
	const spec = "resources: [{group: apps, resource: deployments, finalizer: {}}]"
	for name, typo := range map[string]string{"resource": "deploymnets", "version": "deployments, version: v9"} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, spec)
			a := s.deployment("a")
			s.EditRing(strings.Replace(spec, "deployments", typo, 1))
			s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonSuspended)
			s.delete(a)
			s.AwaitGone(a)
		})
	}
}
