//go:build flux

package flux_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// stallLimit is the longest that an app on a healthy shard, with a healthy source, may go without an apply.
const stallLimit = 10 * time.Second

// request is a request in the API server's audit log.
type request struct {
	user, verb, resource, name string
	dryRun, succeeded          bool
	start, end                 time.Time
}

// requests returns the writes of apps and all deletions, in the order of their ends.
func (s *site) requests() (all []request) {
	s.t.Helper()
	text, err := os.ReadFile(s.auditLog)
	testbed.Must(s.t, err)
	// The last line may be incomplete.
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		var event auditv1.Event
		testbed.Must(s.t, json.Unmarshal(line, &event))
		all = append(all, request{
			user: s.nameOfUser(event.User), verb: event.Verb, resource: event.ObjectRef.Resource, name: event.ObjectRef.Name,
			dryRun:    strings.Contains(event.RequestURI, "dryRun="),
			succeeded: event.ResponseStatus.Code < http.StatusMultipleChoices,
			start:     event.RequestReceivedTimestamp.Time, end: event.StageTimestamp.Time,
		})
	}
	return all
}

// nameOfUser tells a recipe's replicas apart, although they share a ServiceAccount.
func (s *site) nameOfUser(user authenticationv1.UserInfo) string {
	for _, p := range s.startedPods() {
		if p.Is(user) {
			return p.Name
		}
	}
	return user.Username
}

// pass is one user's apply of an app: a dry run and, if that shows a change, the write.
type pass struct {
	user       string
	start, end time.Time
	wrote      bool
}

func passesOf(requests []request, a app) (passes []pass) {
	latest := map[string]int{}
	for _, r := range requests {
		if r.verb != "patch" || r.name != a.name {
			continue
		}
		i, found := latest[r.user]
		if r.dryRun || !found {
			i, passes = len(passes), append(passes, pass{user: r.user, start: r.start})
			latest[r.user] = i
		}
		passes[i].end, passes[i].wrote = r.end, r.succeeded && !r.dryRun
	}
	return passes
}

// checkOneShardAtATime fails if two users' passes over an app have ever overlapped. It also returns how often
// an app has changed hands.
func (s *site) checkOneShardAtATime() (handovers int, err error) {
	s.t.Helper()
	requests := s.requests()
	for _, a := range s.apps {
		passes := passesOf(requests, a)
		for i, p := range passes {
			if i > 0 && passes[i-1].user != p.user {
				handovers++
			}
			for _, q := range passes[:i] {
				if p.user != q.user && p.start.Before(q.end) && q.start.Before(p.end) {
					err = errors.Join(err, fmt.Errorf("%s and %s both applied %s at %s", q.user, p.user, a.name,
						p.start.Format(time.StampMilli)))
				}
			}
		}
	}
	return handovers, err
}

// checkNothingPruned fails if a kustomize-controller has ever deleted anything.
func (s *site) checkNothingPruned() (err error) {
	s.t.Helper()
	for _, r := range s.requests() {
		if strings.HasPrefix(r.verb, "delete") && strings.HasPrefix(r.user, "kustomize-controller") {
			err = errors.Join(err, fmt.Errorf("%s deleted %s/%s", r.user, r.resource, r.name))
		}
	}
	return err
}

// checkNoStall returns the longest time for which one of some apps has gone without a write, from since until
// now, and fails if that is over the limit. Commits must have been made throughout.
func (s *site) checkNoStall(some []app, since time.Time) (longest time.Duration, err error) {
	s.t.Helper()
	now, requests := time.Now(), s.requests()
	for _, a := range some {
		times := []time.Time{since, now}
		for _, p := range passesOf(requests, a) {
			if p.wrote && p.end.After(since) {
				times = append(times, p.end)
			}
		}
		slices.SortFunc(times, time.Time.Compare)
		for i, from := range times[:len(times)-1] {
			gap := times[i+1].Sub(from).Round(time.Millisecond)
			longest = max(longest, gap)
			if gap > stallLimit {
				err = errors.Join(err, fmt.Errorf("%s stalled for %s from %s", a.name, gap, from.Format(time.StampMilli)))
			}
		}
	}
	return longest, err
}

// checkAtCommit fails unless the apps' ConfigMaps come from a commit or a later one.
func (s *site) checkAtCommit(some []app, number int64) error {
	s.t.Helper()
	var list corev1.ConfigMapList
	testbed.Must(s.t, s.Client.List(s.t.Context(), &list, client.InNamespace(appsNamespace)))
	commits := map[string]int64{}
	for _, applied := range list.Items {
		var err error
		commits[applied.Name], err = strconv.ParseInt(applied.Data["commit"], 10, 64)
		testbed.Must(s.t, err)
	}
	for _, a := range some {
		if commits[a.name] < number {
			return fmt.Errorf("%s is at commit %d, want %d", a.name, commits[a.name], number)
		}
	}
	return nil
}

// awaitProgress waits until some apps have a commit that is yet to be made.
func (s *site) awaitProgress(some []app) {
	s.t.Helper()
	next := s.commits.number.Load() + 1
	s.await(func() error { return s.checkAtCommit(some, next) })
}

// checkApplied fails unless a Kustomization is ready, at a revision.
func checkApplied(kustomization *unstructured.Unstructured, revision string) error {
	applied, _, _ := unstructured.NestedString(kustomization.Object, "status", "lastAppliedRevision")
	if applied != revision || readyStatus(kustomization) != "True" {
		return fmt.Errorf("%s has applied %q, want %q; its status is %v", kustomization.GetName(), applied, revision,
			kustomization.Object["status"])
	}
	return nil
}

// readyStatus returns the status of an object's Ready condition, or nothing.
func readyStatus(obj *unstructured.Unstructured) string {
	conditions, _, _ := unstructured.NestedSlice(obj.Object, "status", "conditions")
	for _, c := range conditions {
		if condition := c.(map[string]any); condition["type"] == "Ready" {
			return fmt.Sprint(condition["status"])
		}
	}
	return ""
}

// finish stops the commits, and checks what must hold at the end of any run.
func (s *site) finish() {
	s.t.Helper()
	revision := s.commits.stop()
	s.await(func() error { return s.checkAtCommit(s.apps, s.commits.number.Load()) })
	for _, a := range s.apps {
		s.await(func() error { return checkApplied(s.list(kustomizations)[a.key()], revision) })
	}
	handovers, err := s.checkOneShardAtATime()
	testbed.Must(s.t, errors.Join(err, s.checkNothingPruned()))
	if handovers == 0 {
		s.t.Error("no app changed hands")
	}
	s.t.Logf("%d commits, and %d times an app changed hands", s.commits.number.Load(), handovers)
}
