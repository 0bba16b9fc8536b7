package testbed

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
)

// ScopeLabel is the namespace label by which a Scope's Ring selects.
const ScopeLabel = "test.example/scope"

// Scope is a test's own namespace, and its Ring of the same name. Tests in different scopes can run
// in parallel if their Rings list only namespaced kinds or have an objectSelector.
type Scope struct {
	*Cluster
	Name string
	t    testing.TB
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// NewScope creates a namespace named after the test.
func (c *Cluster) NewScope(t testing.TB) *Scope {
	t.Helper()
	stem := notInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	s := &Scope{Cluster: c, Name: stem[:min(len(stem), 24)] + "-" + rand.String(5), t: t}
	s.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Name, Labels: map[string]string{ScopeLabel: s.Name}}})
	return s
}

// Meta returns metadata in the scope's namespace. The labels are keys and values in turn.
func (s *Scope) Meta(name string, labels ...string) metav1.ObjectMeta {
	m := metav1.ObjectMeta{Namespace: s.Name, Name: name}
	for i := 0; i < len(labels); i += 2 {
		metav1.SetMetaDataLabel(&m, labels[i], labels[i+1])
	}
	return m
}

// ParseRing returns the scope's Ring with a spec given as YAML, in which $SCOPE is the scope's name.
func (s *Scope) ParseRing(spec string) *v1alpha1.Ring {
	s.t.Helper()
	ring := &v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: s.Name}}
	Must(s.t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(spec, "$SCOPE", s.Name)), &ring.Spec))
	ring.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{ScopeLabel: s.Name}}
	return ring
}

// CreateRing creates the Ring without granting rights or waiting. It is deleted after the test.
func (s *Scope) CreateRing(spec string) *v1alpha1.Ring {
	s.t.Helper()
	ring := s.ParseRing(spec)
	s.Create(ring)
	s.t.Cleanup(func() {
		ctx := context.Background()
		if s.t.Failed() && s.Client.Get(ctx, client.ObjectKeyFromObject(ring), ring) == nil {
			status, _ := yaml.Marshal(ring.Status)
			s.t.Logf("status of Ring %s:\n%s", ring.Name, status)
		}
		_ = s.Client.Delete(ctx, ring) // The test may have deleted it, or its CRD.
	})
	return ring
}

// StartRing grants the server the Ring's resources, creates the Ring and waits until it is ready.
func (s *Scope) StartRing(spec string) *v1alpha1.Ring {
	s.t.Helper()
	s.Grant(s.ParseRing(spec).Spec.Resources...)
	s.CreateRing(spec)
	return s.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonRegistered)
}

// EditRing replaces the Ring's spec. It neither grants rights nor waits.
func (s *Scope) EditRing(spec string) {
	s.t.Helper()
	ring := s.Ring()
	before := ring.DeepCopy()
	ring.Spec = s.ParseRing(spec).Spec
	ring.Spec.Partitions = before.Spec.Partitions
	Must(s.t, s.Client.Patch(s.t.Context(), ring, client.MergeFrom(before)))
}

// Grant gives the server every right that it could need on some resources. Rights are cluster-wide,
// so other scopes get them too.
func (s *Scope) Grant(resources ...v1alpha1.Resource) {
	s.t.Helper()
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{
		GenerateName: s.Name + "-", Labels: map[string]string{v1alpha1.LabelAggregateToServer: "true"},
	}}
	for _, res := range resources {
		role.Rules = append(role.Rules,
			rbacv1.PolicyRule{
				APIGroups: []string{res.Group}, Resources: []string{res.Resource},
				Verbs: []string{"get", "list", "watch", "patch", "delete"},
			},
			rbacv1.PolicyRule{
				APIGroups: []string{res.Group}, Resources: []string{res.Resource + "/status"}, Verbs: []string{"patch"},
			})
	}
	s.Create(role)
}

// Ring reads the scope's Ring.
func (s *Scope) Ring() *v1alpha1.Ring {
	s.t.Helper()
	ring := &v1alpha1.Ring{}
	Must(s.t, s.Client.Get(s.t.Context(), client.ObjectKey{Name: s.Name}, ring))
	return ring
}

// AwaitCondition waits until a condition of the Ring's current generation has a reason.
func (s *Scope) AwaitCondition(conditionType, reason string) (ring *v1alpha1.Ring) {
	s.t.Helper()
	Eventually(s.t, func() error {
		ring = s.Ring()
		if c := meta.FindStatusCondition(ring.Status.Conditions, conditionType); c == nil || c.Reason != reason ||
			c.ObservedGeneration != ring.Generation {
			return fmt.Errorf("condition %s is %v, want reason %s at generation %d", conditionType, c, reason, ring.Generation)
		}
		return nil
	})
	return ring
}

// Create creates objects as the administrator.
func (s *Scope) Create(objects ...client.Object) {
	s.t.Helper()
	for _, obj := range objects {
		Must(s.t, s.Client.Create(s.t.Context(), obj))
	}
}

// MustKubectl runs kubectl in the scope's namespace, and fails the test if that fails.
func (s *Scope) MustKubectl(stdin string, args ...string) string {
	s.t.Helper()
	out, err := s.Kubectl(s.t.Context(), stdin, append([]string{"-n", s.Name}, args...)...)
	Must(s.t, err)
	return out
}

// ClientOf turns the results of User or ServiceAccount into a client.
func (s *Scope) ClientOf(config *rest.Config, err error) client.Client {
	s.t.Helper()
	Must(s.t, err)
	c, err := client.New(config, client.Options{Mapper: s.Client.RESTMapper()})
	Must(s.t, err)
	return c
}

// Metric returns the sum of a server's series that have that name, the scope's Ring and all the
// labels, each given as name="value".
func (s *Scope) Metric(server *Server, name string, labels ...string) (total int) {
	s.t.Helper()
	metrics, err := server.Metrics(s.t.Context())
	Must(s.t, err)
	for line := range strings.Lines(metrics) {
		if series, value, _ := strings.Cut(strings.TrimSpace(line), "} "); strings.HasPrefix(series, name+"{") &&
			Contains(series, append(labels, `ring="`+s.Name+`"`)...) == nil {
			n, err := strconv.Atoi(value)
			Must(s.t, err)
			total += n
		}
	}
	return total
}

// Patch sends a JSON merge patch as the administrator, and leaves the result in obj.
func (s *Scope) Patch(obj client.Object, patch string) {
	s.t.Helper()
	Must(s.t, s.Client.Patch(s.t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// Await re-reads obj until check returns nil.
func (s *Scope) Await(obj client.Object, check func() error) {
	s.t.Helper()
	Eventually(s.t, func() error {
		if err := s.Client.Get(s.t.Context(), client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		return check()
	})
}

// AwaitLabel waits until a label has a value. The empty value stands for no label.
func (s *Scope) AwaitLabel(obj client.Object, key, value string) {
	s.t.Helper()
	s.Await(obj, func() error {
		if obj.GetLabels()[key] != value {
			return fmt.Errorf("%s has labels %v, want %s=%s", obj.GetName(), obj.GetLabels(), key, value)
		}
		return nil
	})
}

// AwaitGone waits until the objects do not exist.
func (s *Scope) AwaitGone(objects ...client.Object) {
	s.t.Helper()
	for _, obj := range objects {
		Eventually(s.t, func() error {
			err := s.Client.Get(s.t.Context(), client.ObjectKeyFromObject(obj), obj)
			if apierrors.IsNotFound(err) {
				return nil
			}
			return cmp.Or(err, fmt.Errorf("%s still exists, with finalizers %v", obj.GetName(), obj.GetFinalizers()))
		})
	}
}

// Deployment returns a valid Deployment with that metadata.
func Deployment(m metav1.ObjectMeta) *appsv1.Deployment {
	pods := map[string]string{"pods": "of-this"}
	return &appsv1.Deployment{ObjectMeta: m, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: pods},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: pods},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.com/image"}}},
		},
	}}
}

// AwaitMembers waits until that many members share all of the Ring's partitions evenly.
func (s *Scope) AwaitMembers(n int) (ring *v1alpha1.Ring) {
	s.t.Helper()
	Eventually(s.t, func() error {
		ring = s.Ring()
		return SharedEvenly(ring, n)
	})
	return ring
}

// SharedEvenly returns an error unless that many members share all of a Ring's partitions evenly.
func SharedEvenly(ring *v1alpha1.Ring, n int) error {
	current, total := table.Read(&ring.Status), int(ring.Spec.Partitions)
	uneven := func(row table.Row) bool {
		return row.Partitions.Len() < total/n || row.Partitions.Len() > (total+n-1)/n
	}
	if len(current.Rows) != n || current.Granted().Len() != total || slices.ContainsFunc(current.Rows, uneven) {
		return fmt.Errorf("want %d members with even shares, but the table is %+v", n, ring.Status.Members)
	}
	return nil
}
