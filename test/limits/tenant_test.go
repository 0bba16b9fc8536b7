package limits

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const familyRing = `
resources:
- {resource: configmaps, finalizer: {}, recordCreator: true}
- {resource: secrets, owners: [{resource: configmaps, nameExpression: "object.metadata.annotations['owner']"}]}
`

// tenantOf returns the client of a user, named after the scope, who may do anything in its namespace.
func tenantOf(t *testing.T, s *testbed.Scope) client.Client {
	t.Helper()
	s.Create(&rbacv1.RoleBinding{
		ObjectMeta: s.Meta("tenant"),
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: s.Name}},
	})
	config, err := s.User(s.Name)
	testbed.Must(t, err)
	tenant, err := client.New(config, client.Options{Scheme: s.Client.Scheme(), Mapper: s.Client.RESTMapper()})
	testbed.Must(t, err)
	testbed.Eventually(t, func() error {
		return tenant.List(t.Context(), &corev1.ConfigMapList{}, client.InNamespace(s.Name))
	})
	return tenant
}

func lease(ring, namespace, name string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{v1alpha1.LabelRing: ring}},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &name, LeaseDurationSeconds: new(int32(v1alpha1.MaxLeaseDurationSeconds)),
		},
	}
}

func TestATenantCannotJoinARing(t *testing.T) {
	t.Parallel()
	operator := cluster.NewScope(t)
	s := startRing(t, strings.ReplaceAll(plainRing, "$SCOPE", operator.Name))
	tenant := tenantOf(t, s)
	testbed.Must(t, tenant.Create(t.Context(), lease(s.Name, s.Name, "tenant")))
	if err := tenant.Create(t.Context(), lease(s.Name, operator.Name, "tenant")); !apierrors.IsForbidden(err) {
		t.Errorf("creating a Lease among the members: %v", err)
	}

	// The coordinator sees Leases in order, so it has seen the tenant's by the time it admits this.
	s.Create(lease(s.Name, operator.Name, "operator"))
	testbed.Eventually(t, func() error {
		if members := s.Ring().Status.Members; len(members) != 1 || members[0].Name != "operator" {
			return fmt.Errorf("the members are %+v", members)
		}
		return nil
	})
}

func TestATenantCannotChooseStamps(t *testing.T) {
	t.Parallel()
	s := startRing(t, familyRing+strict)
	tenant, label, drain := tenantOf(t, s), v1alpha1.PartitionLabel(s.Name), v1alpha1.DrainLabel(s.Name)
	obj := &corev1.ConfigMap{ObjectMeta: s.Meta("mine")}
	chosen := strconv.Itoa((v1alpha1.PartitionOf(defaultKey(obj), 360) + 1) % 360)
	forged := fmt.Sprintf(`"labels":{%q:%q,%q:"released"},"annotations":{%q:"admin"}`, label, chosen, drain,
		v1alpha1.AnnotationCreatedBy)
	check := func(after string) {
		t.Helper()
		wantPartition(t, s, obj, defaultKey(obj))
		if obj.Annotations[v1alpha1.AnnotationCreatedBy] != s.Name || obj.Labels[drain] != "" {
			t.Errorf("after %s it has labels %v and annotations %v", after, obj.Labels, obj.Annotations)
		}
	}

	obj.Labels = map[string]string{label: chosen, drain: v1alpha1.DrainReleased}
	obj.Annotations = map[string]string{v1alpha1.AnnotationCreatedBy: "admin"}
	testbed.Must(t, tenant.Create(t.Context(), obj))
	check("a create")
	for patchType, patch := range map[types.PatchType]string{
		types.MergePatchType: `{"metadata":{` + forged + `}}`,
		types.JSONPatchType:  `[{"op":"remove","path":"/metadata/labels"},{"op":"remove","path":"/metadata/annotations"}]`,
		types.ApplyPatchType: `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"mine",` + forged + `}}`,
	} {
		// Taking the server's name as a field manager does not make a user the server.
		opts := &client.PatchOptions{FieldManager: "signet"}
		if patchType == types.ApplyPatchType {
			opts.Force = new(true)
		}
		testbed.Must(t, tenant.Patch(t.Context(), obj, client.RawPatch(patchType, []byte(patch)), opts))
		check(string(patchType))
	}
}

func TestATenantCannotReachAnotherNamespace(t *testing.T) {
	t.Parallel()
	s := startRing(t, familyRing)
	tenant, neighbour := tenantOf(t, s), s.Name+"-neighbour"
	s.Create(&corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: neighbour, Labels: map[string]string{testbed.ScopeLabel: s.Name}},
	})
	secretOf := func(namespace, name, owner string) *corev1.Secret {
		return &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{"owner": owner}},
		}
	}
	theirs := []client.Object{
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: neighbour, Name: "app"}},
		secretOf(neighbour, "owned", "app"),
		secretOf(neighbour, "unowned", "mine"),
	}
	s.Create(theirs...)
	s.AwaitLabel(theirs[1], v1alpha1.OwnerLabel(s.Name), string(theirs[0].GetUID()))
	s.AwaitLabel(theirs[2], v1alpha1.PartitionLabel(s.Name), partitionOfKey("/ConfigMap/"+neighbour+"/mine"))

	// Names and paths that would lead to the neighbour's owner, if they led anywhere.
	for i, owner := range []string{
		"app", neighbour + "/app", "../../" + neighbour + "/configmaps/app", "..%2F..%2F" + neighbour + "%2Fconfigmaps%2Fapp",
	} {
		secret := secretOf(s.Name, fmt.Sprint("reaching-", i), owner)
		testbed.Must(t, tenant.Create(t.Context(), secret))
		if len(secret.OwnerReferences) > 0 {
			t.Errorf("naming %q got it the owner %v", owner, secret.OwnerReferences)
		}
	}
	// Namesakes of the neighbour's owners come and go.
	for _, name := range []string{"app", "mine"} {
		owner, dependent := &corev1.ConfigMap{ObjectMeta: s.Meta(name)}, secretOf(s.Name, "of-"+name, name)
		testbed.Must(t, tenant.Create(t.Context(), dependent))
		testbed.Must(t, tenant.Create(t.Context(), owner))
		s.AwaitLabel(dependent, v1alpha1.OwnerLabel(s.Name), string(owner.UID))
		testbed.Must(t, tenant.Delete(t.Context(), owner))
		s.AwaitGone(owner, dependent)
	}

	for _, obj := range theirs {
		version := obj.GetResourceVersion()
		testbed.Must(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), obj))
		if obj.GetResourceVersion() != version {
			t.Errorf("the neighbour's %s was written to: %+v", obj.GetName(), obj)
		}
	}
}

func TestDataStaysOutOfLogsEventsAndStatus(t *testing.T) {
	t.Parallel()
	const private = "correct-horse-battery-staple"
	s := cluster.NewScope(t)
	// Older than the Ring, so that the backfill meets the failure as well as the webhook.
	older := &corev1.ConfigMap{ObjectMeta: s.Meta("older"), Data: map[string]string{"key": private}}
	s.Create(older)
	// CEL's error for a bad time quotes the text.
	s.StartRing(`
resources:
- {resource: configmaps, version: v1, finalizer: {}, keyExpression: "string(timestamp(object.data.key))"}
- {resource: secrets, owners: [{resource: configmaps}]}
`)
	newer := &corev1.ConfigMap{ObjectMeta: s.Meta("newer"), Data: older.Data}
	s.Create(newer)
	secret := &corev1.Secret{ObjectMeta: s.Meta("dependent"), Data: map[string][]byte{"key": []byte(private)}}
	secret.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: private}
	secret.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "v1", Kind: "ConfigMap", Name: older.Name, UID: older.UID},
	}
	s.Create(secret)
	s.AwaitLabel(older, v1alpha1.PartitionLabel(s.Name), partitionOfKey(defaultKey(older)))

	var events string
	testbed.Eventually(t, func() (err error) {
		events, err = s.Kubectl(t.Context(), "", "get", "events", "-n", s.Name, "-o", "yaml")
		if err == nil && !strings.Contains(events, "Secret/dependent") {
			err = fmt.Errorf("no Event names the dependent:\n%s", events)
		}
		return err
	})
	testbed.Must(t, s.Client.Delete(t.Context(), older))
	s.AwaitGone(older, secret)
	if !strings.Contains(server.Log(), s.Name+"/older") {
		t.Error("the log does not mention the failed expression")
	}
	for place, text := range map[string]string{
		"log": server.Log(), "Events": events, "status": fmt.Sprint(s.Ring().Status),
	} {
		if strings.Contains(text, private) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(private))) {
			t.Errorf("the data is in the %s", place)
		}
	}
}
