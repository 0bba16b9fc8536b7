//go:build linux

// Package isolation tests that one bad object or replica does not hurt the rest, with ./fragile as the controller.
package isolation

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/test/testbed"
)

var (
	cluster                   *testbed.Cluster
	server                    *testbed.Server
	fragile, launcher, plugin string
)

func TestMain(m *testing.M) {
	opts := testbed.Options{CRDs: []string{"testdata/crd.yaml"}}
	testbed.Main(m, opts, func(ctx context.Context, c *testbed.Cluster) (err error) {
		cluster = c
		for path, pkg := range map[*string]string{
			&fragile: "./test/isolation/fragile", &launcher: "./cmd/signet-run", &plugin: "./cmd/kubectl-signet",
		} {
			*path, err = testbed.Build(ctx, pkg)
			if err != nil {
				return err
			}
		}
		err = c.Client.Create(ctx, &rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: "pods", Labels: map[string]string{v1alpha1.LabelAggregateToServer: "true"}},
			Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"watch"}}},
		})
		if err != nil {
			return err
		}
		server, err = c.StartServer(ctx)
		return err
	})
}

const (
	ringSpec = `
members: {type: Leases, namespace: $SCOPE}
resources:
- {group: fragile.example.com, resource: tasks, keyExpression: "object.metadata.labels['key']"}
`
	replicas = 3
	// promised is how soon a member that does no work must lose its share.
	promised = 90 * time.Second
	// longest is the patience for what takes many deaths or back-offs.
	longest = 6 * time.Minute
)

// scope is a Ring with its Pods. Its test fails if a Task ever had two workers.
type scope struct {
	*testbed.Scope
	t    testing.TB
	dir  string
	pods []*testbed.Pod
	// tasks are the harmless ones. No two share a partition.
	tasks []*unstructured.Unstructured
	taken v1alpha1.PartitionSet
}

// setup says how the Pods differ from ones with the library, whose ends are reported.
type setup struct {
	launched, unreported, outOfMemory bool
	args                              []string
	spec, revision                    string
}

func start(t *testing.T, how setup) *scope {
	t.Parallel()
	s := &scope{Scope: cluster.NewScope(t), t: t, dir: t.TempDir()}
	s.StartRing(ringSpec + how.spec)
	t.Cleanup(func() {
		if n := s.logged("two workers:"); n > 0 {
			t.Errorf("a Task had two workers %d times", n)
		}
	})
	for range replicas {
		s.addPod(how)
	}
	s.AwaitMembers(replicas)
	for i := range 30 {
		s.tasks = append(s.tasks, s.newTask(fmt.Sprint("harmless-", i), "", ""))
	}
	s.awaitServed(time.Minute, s.tasks...)
	return s
}

func (s *scope) podName(i int) string { return fmt.Sprint("pod", i) }

// brokenFile makes every reconcile of a Pod fail while it exists.
func (s *scope) brokenFile(pod int) string { return filepath.Join(s.dir, s.podName(pod)+".broken") }

func (s *scope) addPod(how setup) {
	s.t.Helper()
	name := s.podName(len(s.pods))
	command := []string{"KUBECONFIG=" + cluster.Kubeconfig, "SIGNET_REVISION=" + how.revision}
	if how.launched {
		address, err := testbed.FreeAddresses(1)
		testbed.Must(s.t, err)
		command = append(command, launcher, "--ring="+s.Name, "--lease-duration=5s", "--name="+name,
			"--child-metrics=http://"+address[0]+"/metrics", "--", fragile, "--metrics-bind-address="+address[0])
	} else {
		command = append(command, fragile, "--ring="+s.Name, "--lease-duration=5s")
	}
	pod, err := cluster.RunPod(context.Background(), testbed.PodOptions{
		Namespace: s.Name, Name: name, Unreported: how.unreported, OutOfMemory: how.outOfMemory,
		Command: slices.Concat(command, []string{"--locks=" + s.dir, "--fails-if=" + s.brokenFile(len(s.pods))}, how.args),
	})
	testbed.Must(s.t, err)
	s.pods = append(s.pods, pod)
	s.t.Cleanup(func() {
		testbed.Must(s.t, pod.Stop())
		if !s.t.Failed() {
			return
		}
		for i, life := range pod.Lives() {
			s.t.Logf("log of %s, life %d:\n%s", name, i, life.Log())
		}
	})
}

// logged counts a text in the output of all processes.
func (s *scope) logged(text string) (count int) {
	for _, pod := range s.pods {
		for _, life := range pod.Lives() {
			count += strings.Count(life.Log(), text)
		}
	}
	return count
}

func (s *scope) crashes() int { return s.logged("crashing on") }

// newTask creates a Task in a partition of its own.
func (s *scope) newTask(name, does, takes string) *unstructured.Unstructured {
	s.t.Helper()
	key := name
	for s.taken.Has(v1alpha1.PartitionOf(key, 360)) {
		key += "x"
	}
	s.taken.Insert(v1alpha1.PartitionOf(key, 360))
	return s.newTaskWithKey(name, key, does, takes)
}

func (s *scope) newTaskWithKey(name, key, does, takes string) *unstructured.Unstructured {
	s.t.Helper()
	task := s.task(name, key, does, takes)
	s.Create(task)
	return task
}

func (s *scope) task(name, key, does, takes string) *unstructured.Unstructured {
	spec := map[string]any{"does": does}
	if takes != "" {
		spec["takes"] = takes
	}
	task := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "fragile.example.com/v1", "kind": "Task", "spec": spec,
	}}
	task.SetNamespace(s.Name)
	task.SetName(name)
	task.SetLabels(map[string]string{"key": key})
	return task
}

func (s *scope) partitionOf(task client.Object) int {
	return v1alpha1.PartitionOf(task.GetLabels()["key"], 360)
}

func (s *scope) edit(tasks ...*unstructured.Unstructured) {
	s.t.Helper()
	for _, task := range tasks {
		s.Patch(task, fmt.Sprintf(`{"spec":{"edit":%d}}`, task.GetGeneration()))
	}
}

func (s *scope) isServed(task *unstructured.Unstructured) bool {
	s.t.Helper()
	testbed.Must(s.t, s.Client.Get(s.t.Context(), client.ObjectKeyFromObject(task), task))
	observed, _, _ := unstructured.NestedInt64(task.Object, "status", "observedGeneration")
	return observed == task.GetGeneration()
}

func (s *scope) await(patience time.Duration, check func() error) {
	s.t.Helper()
	testbed.Must(s.t, testbed.WaitFor(s.t.Context(), patience, check))
}

func (s *scope) awaitServed(patience time.Duration, tasks ...*unstructured.Unstructured) {
	s.t.Helper()
	s.await(patience, func() error {
		for ; len(tasks) > 0; tasks = tasks[1:] {
			if !s.isServed(tasks[0]) {
				return fmt.Errorf("%s is not reconciled", tasks[0].GetName())
			}
		}
		return nil
	})
}

// serveAll edits each harmless Task, and waits until all are reconciled.
func (s *scope) serveAll(patience time.Duration) {
	s.t.Helper()
	s.edit(s.tasks...)
	s.awaitServed(patience, s.tasks...)
}

// condition returns the reason and the message, or nothing if the Ring lacks the condition.
func (s *scope) condition(conditionType string) string {
	if c := meta.FindStatusCondition(s.Ring().Status.Conditions, conditionType); c != nil {
		return c.Reason + ": " + c.Message
	}
	return ""
}

func (s *scope) awaitSays(patience time.Duration, conditionType string, parts ...string) {
	s.t.Helper()
	s.await(patience, func() error { return testbed.Contains(s.condition(conditionType), parts...) })
}

func (s *scope) awaitNoQuarantine() {
	s.t.Helper()
	s.await(time.Minute, func() error {
		if c := s.condition(v1alpha1.ConditionQuarantined); c != "" {
			return fmt.Errorf("the Ring says %s", c)
		}
		return nil
	})
}

func (s *scope) label() string { return v1alpha1.QuarantineLabel(s.Name) }

// shareOf returns the partitions of a Pod's member.
func (s *scope) shareOf(pod int) (share v1alpha1.PartitionSet) {
	s.t.Helper()
	out := s.MustKubectl("", "get", "leases", "-o",
		`jsonpath={range .items[*]}{.metadata.annotations.signet\.dev/pod}={.metadata.name} {end}`)
	for _, row := range table.Read(&s.Ring().Status).Rows {
		if slices.Contains(strings.Fields(out), s.podName(pod)+"="+row.Name) {
			share = share.Union(row.Partitions)
		}
	}
	return share
}

func (s *scope) setBroken(pod int, broken bool) {
	s.t.Helper()
	if broken {
		testbed.Must(s.t, os.WriteFile(s.brokenFile(pod), nil, 0o600))
	} else {
		testbed.Must(s.t, os.Remove(s.brokenFile(pod)))
	}
}

// signet runs the plugin, and returns its output and whether it succeeded.
func (s *scope) signet(args ...string) (string, bool) {
	s.t.Helper()
	process, err := cluster.Run(plugin, append(args, "--kubeconfig="+cluster.Kubeconfig, "-n", s.Name)...)
	testbed.Must(s.t, err)
	err = process.Wait()
	return strings.Join(strings.Fields(process.Log()), " "), err == nil
}

func (s *scope) mustSay(succeeds bool, command string, parts ...string) {
	s.t.Helper()
	out, ok := s.signet(strings.Fields(command)...)
	testbed.Must(s.t, testbed.Contains(out, parts...))
	testbed.Equal(s.t, command+" succeeds, with "+out, ok, succeeds)
}
