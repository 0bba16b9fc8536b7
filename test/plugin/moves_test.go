package plugin_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// answerDrains lets go of each ConfigMap that is asked for, as a member does, except those named in ignored.
func answerDrains(t *testing.T, s *testbed.Scope, ignored ...string) {
	t.Helper()
	label := v1alpha1.DrainLabel(s.Name)
	requests, err := s.Client.Watch(t.Context(), &corev1.ConfigMapList{}, client.InNamespace(s.Name),
		client.MatchingLabels{label: v1alpha1.DrainRequested})
	testbed.Must(t, err)
	answer := client.RawPatch(types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, label, v1alpha1.DrainReleased))
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for event := range requests.ResultChan() {
			obj, ok := event.Object.(*corev1.ConfigMap)
			if !ok || event.Type != watch.Added || slices.Contains(ignored, obj.Name) {
				continue
			}
			if err := s.Client.Patch(context.WithoutCancel(t.Context()), obj, answer); err != nil {
				t.Errorf("answering the drain of %s: %v", obj.Name, err)
			}
		}
	}()
}

// TestCheckTellsASlowMoveFromAStuckOne has a cluster of its own, whose backfill is far too slow to end during a check.
func TestCheckTellsASlowMoveFromAStuckOne(t *testing.T) {
	t.Parallel()
	c, err := testbed.Start(t.Context(), testbed.Options{})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, c.Stop()) })
	_, err = c.StartServer(t.Context(), "--lease-duration=60s", "--backfill-rate=3")
	testbed.Must(t, err)

	const members = "members: {type: Leases, namespace: $SCOPE}\n"
	start := func(t *testing.T, spec string, objects int) (*testbed.Scope, user) {
		t.Helper()
		s, u := c.NewScope(t), user{t: t, kubeconfig: c.Kubeconfig}
		s.StartRing(spec)
		join(s, "worker")
		createTenant(s, "red", objects)
		// The Ring would otherwise lose its stamps at the same slow rate.
		t.Cleanup(func() {
			testbed.Must(t, s.Client.DeleteAllOf(context.Background(), &corev1.ConfigMap{}, client.InNamespace(s.Name)))
		})
		u.run("check", s.Name, patiently).want(0)
		return s, u
	}

	for name, edit := range map[string]struct{ from, to string }{
		"keys": {leased, byTenant + members},
		"pins": {byTenant + members, byTenant + members + "placement: {pools: [{name: big, keys: [red], whenEmpty: Share}]}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, u := start(t, edit.from, 150)
			answerDrains(t, s)
			s.EditRing(edit.to)
			u.run("check", s.Name).want(0, "Note objects", "are being moved or restamped", "All is well")
			u.run("check", s.Name, "--wait=0").want(0, "are being moved or restamped")
		})
	}

	t.Run("one deaf among many", func(t *testing.T) {
		t.Parallel()
		s, u := start(t, leased, 150)
		answerDrains(t, s, "red-0")
		s.EditRing(byTenant + members)
		s.AwaitLabel(configMap(s, "red-0"), v1alpha1.DrainLabel(s.Name), v1alpha1.DrainRequested)
		u.run("check", s.Name, "--wait=2s").
			want(1, "1 object with a drain that the holder has not answered: ConfigMap/red-0 in", "are being moved or restamped")
	})

	t.Run("one key label", func(t *testing.T) {
		t.Parallel()
		s, u := start(t, byTenant+members, 1)
		obj := configMap(s, "red-0")
		s.Patch(obj, `{"metadata":{"labels":{"tenant":"blue"}}}`)
		s.AwaitLabel(obj, v1alpha1.DrainLabel(s.Name), v1alpha1.DrainRequested)
		u.run("check", s.Name, "--wait=0").want(1, "1 object with a drain that the holder has not answered")

		// By now the object is too old to be excused as new.
		var lists atomic.Int32
		cmd, out := intercepted(t, c, func(r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/configmaps") {
				lists.Add(1)
			}
		}).start("check", s.Name, "--wait=0")
		testbed.Eventually(t, func() error {
			if lists.Load() < 2 {
				return errors.New("the check has yet to look at the delayed object again")
			}
			return nil
		})
		answerDrains(t, s)
		if err := cmd.Wait(); err != nil {
			t.Errorf("a drain that is answered fails the check: %v\n%s", err, out.text.String())
		}
	})
}
