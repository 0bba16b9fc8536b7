//go:build compat

package compat

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/chaos/checker"
	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	// memberPackage is a member that records when it works on what. Every release has it.
	memberPackage = "./test/chaos/member"
	// No Lease should run out here, even on a loaded machine.
	leaseDuration = "--lease-duration=60s"
)

// upgrade is a cluster that goes from a release to the working tree.
type upgrade struct {
	*testbed.Cluster
	t               *testing.T
	builtin, leases ring
	named           []ring
	historyDir      string
}

func TestUpgrade(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		oldServerBinary, oldMember := r.build(t, "./cmd/server"), r.build(t, memberPackage)
		newServerBinary, err := testbed.Build(t.Context(), "./cmd/server")
		testbed.Must(t, err)
		newMember, err := testbed.Build(t.Context(), memberPackage)
		testbed.Must(t, err)

		t.Log("The release stamps objects, and its members hold partitions")
		u := startCluster(t)
		u.install(string(r))
		oldServer := u.startServer(oldServerBinary)
		u.builtin = startRing(t, u.Cluster, builtinMembers)
		u.leases = startRing(t, u.Cluster, leasesMembers)
		u.named = []ring{startRing(t, u.Cluster, namedMembers)}
		if r.hasFormat2(t) {
			u.named = append(u.named, startPlacedRing(t, u.Cluster))
		}
		oldMembers := []*testbed.Process{u.startMember(oldMember, "old-a"), u.startMember(oldMember, "old-b")}
		u.awaitWorkers("old-a", "old-b")
		u.awaitRest()
		objects, tables := u.objects(), u.tables()

		t.Log("The new CRD and server take over")
		u.install(testbed.Path("."))
		u.replaceServer(oldServer, u.startServer(newServerBinary))
		u.requireUnchanged(objects)
		if diff := cmp.Diff(tables, u.tables()); diff != "" {
			t.Fatalf("a table changed (-before +after):\n%s", diff)
		}

		t.Log("Old and new members work side by side")
		u.startMember(newMember, "new-a")
		u.startMember(newMember, "new-b")
		u.awaitWorkers("old-a", "old-b", "new-a", "new-b")
		u.requireUnchanged(objects)
		u.moveEveryFamily()

		t.Log("The old members leave")
		for _, member := range oldMembers {
			testbed.Must(t, member.Stop())
		}
		u.awaitWorkers("new-a", "new-b")
		for _, r := range []ring{u.builtin, u.leases} {
			root := r.root(r.Meta("family-0"))
			testbed.Must(t, u.Client.Delete(t.Context(), root))
			r.AwaitGone(root, &corev1.Secret{ObjectMeta: r.Meta("family-0")})
		}
		if verdict, coverage := checker.History(u.records()); len(verdict) > 0 || coverage.Handovers == 0 {
			t.Errorf("in %d handovers: %s", coverage.Handovers, verdict)
		}
	})
}

func startCluster(t *testing.T) *upgrade {
	u := &upgrade{t: t, historyDir: t.TempDir()}
	var err error
	u.Cluster, err = testbed.Start(t.Context(), testbed.Options{Bare: true})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, u.Stop()) })
	u.kubectl("create", "namespace", testbed.Namespace)
	u.kubectl("apply", "-f", "testdata/member.yaml")
	return u
}

func (u *upgrade) kubectl(args ...string) {
	u.t.Helper()
	_, err := u.Kubectl(u.t.Context(), "", args...)
	testbed.Must(u.t, err)
}

// install applies the CRD and the RBAC of a copy of the repository.
func (u *upgrade) install(dir string) {
	u.kubectl("apply", "--server-side", "-k", dir+"/config/crd")
	u.kubectl("apply", "--server-side", "-k", dir+"/config/rbac")
	testbed.Eventually(u.t, func() error { return u.Client.List(u.t.Context(), &v1alpha1.RingList{}) })
}

func (u *upgrade) startServer(binary string) *testbed.Server {
	server, err := u.StartServerBinary(u.t.Context(), binary, leaseDuration, "--log-format=text")
	testbed.Must(u.t, err)
	u.logOnFailure(binary, server.Process)
	return server
}

func (u *upgrade) startMember(binary, name string) *testbed.Process {
	credentials, err := u.User("member")
	testbed.Must(u.t, err)
	kubeconfig, err := u.WriteKubeconfig(credentials)
	testbed.Must(u.t, err)
	member, err := u.Run(binary, "--kubeconfig="+kubeconfig, "--ring="+u.leases.Name, "--name="+name,
		"--history="+u.historyDir, leaseDuration)
	testbed.Must(u.t, err)
	u.logOnFailure(name, member)
	return member
}

func (u *upgrade) logOnFailure(name string, p *testbed.Process) {
	u.t.Cleanup(func() {
		if log := p.Log(); u.t.Failed() {
			u.t.Logf("the log of %s ends:\n%s", name, log[max(0, len(log)-2000):])
		}
	})
}

func (u *upgrade) rings() []ring { return append([]ring{u.builtin, u.leases}, u.named...) }

func (u *upgrade) awaitRest() {
	u.t.Helper()
	for _, r := range u.rings() {
		r.awaitRest()
	}
}

// replaceServer ends a rolling update, and returns once the new server has swept every Ring.
func (u *upgrade) replaceServer(old, next *testbed.Server) {
	u.builtin.AwaitMembers(2)

	// While the new server is paused, each Ring gets objects that only a sweep can find, and loses the
	// Backfilled condition, which comes back as UpToDate only after a whole sweep.
	next.Signal(syscall.SIGSTOP)
	testbed.Must(u.t, old.Stop())
	for _, r := range u.rings() {
		r.createFamily("unstamped", 0)
		live := r.Ring()
		meta.RemoveStatusCondition(&live.Status.Conditions, v1alpha1.ConditionBackfilled)
		testbed.Must(u.t, u.Client.Status().Update(u.t.Context(), live))
	}
	next.Signal(syscall.SIGCONT)

	u.builtin.AwaitMembers(1)
	u.awaitRest()
	for _, r := range u.rings() {
		r.awaitWebhook()
		r.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
	}
}

func (u *upgrade) objects() map[string]map[string]any {
	all := map[string]map[string]any{}
	for _, r := range u.rings() {
		for name, obj := range r.objects() {
			all[fmt.Sprintf("%s of the %s ring %s", name, r.members.Type, r.Name)] = obj
		}
	}
	return all
}

// requireUnchanged compares whole objects, and not only resourceVersions, to show what was rewritten.
func (u *upgrade) requireUnchanged(before map[string]map[string]any) {
	u.t.Helper()
	after := u.objects()
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if diff := cmp.Diff(before[name], after[name]); diff != "" {
			u.t.Fatalf("%s was rewritten (-before +after):\n%s", name, diff)
		}
	}
}

// tables leaves out the Builtin ring, whose members are the servers that are being replaced.
func (u *upgrade) tables() (tables []v1alpha1.RingStatus) {
	for _, r := range append([]ring{u.leases}, u.named...) {
		status := r.Ring().Status
		tables = append(tables, v1alpha1.RingStatus{
			Epoch: status.Epoch, Members: status.Members, PinnedKeys: status.PinnedKeys,
		})
	}
	return tables
}

func (u *upgrade) records() []history.Record {
	records, err := history.Read(u.historyDir)
	testbed.Must(u.t, err)
	return records
}

// awaitWorkers waits until the members share the Leases ring, and all have since worked on their roots.
func (u *upgrade) awaitWorkers(members ...string) {
	u.t.Helper()
	u.leases.AwaitMembers(len(members))
	since, roots := time.Now(), u.leases.list(&corev1.ConfigMap{})
	testbed.Eventually(u.t, func() error {
		seen := map[string]bool{}
		for _, r := range u.records() {
			if r.Type == history.Began && r.At.After(since) {
				seen[r.Process], seen[string(r.Object)] = true, true
			}
		}
		for _, member := range members {
			if !seen[member] {
				return fmt.Errorf("%s does no work", member)
			}
		}
		for _, root := range roots {
			if !seen[string(root.GetUID())] {
				return fmt.Errorf("no member works on %s", root.GetName())
			}
		}
		return nil
	})
}

// moveEveryFamily edits each root of the Leases ring and gives it a key in another partition, so that
// every member has to answer drains, and to reconcile objects that another had.
func (u *upgrade) moveEveryFamily() {
	r := u.leases
	for p := range partitions {
		r.Patch(r.root(r.Meta(fmt.Sprint("family-", p))),
			fmt.Sprintf(`{"metadata":{"labels":{"key":%q},"annotations":{%q:"2"}}}`,
				keyIn((p+partitions/2)%partitions), history.AnnotationEdit))
	}
	r.awaitRest()
}
