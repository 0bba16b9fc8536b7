//go:build flux && bench

package flux_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

const (
	// The samples must leave the controllers idle at times: a restarted one does its first pass at a low priority.
	sampleSize = 4
	// commitInterval is no multiple of the source's interval, so that commits fall at all points between two polls.
	commitInterval = 5300 * time.Millisecond
)

// sample is a few Kustomizations with a namespace, a repository and a source of their own, whose commits are timed.
type sample struct {
	mu sync.Mutex
	// committed has the time of each commit, by its number.
	committed []time.Time
	// applied has, for each app, the times at which each commit or a later one was first seen applied.
	applied map[string][]time.Time
}

// startSample commits at every interval. With lone, it skips a turn until the last commit is applied everywhere,
// because a later commit would hide the wait of one that a restarting controller has missed.
func (s *site) startSample(namespace string, lone bool) *sample {
	s.t.Helper()
	m, repo := &sample{applied: map[string][]time.Time{}}, s.git.newRepository(namespace)
	s.kubectl("", "create", "namespace", namespace)
	var manifests strings.Builder
	for i := range sampleSize {
		name := fmt.Sprint("app-", i)
		m.applied[name+"-config"] = nil
		manifests.WriteString(kustomizationManifest(namespace, name, namespace, ".",
			"interval: 1h, retryInterval: 5s, namePrefix: "+name+"-"))
	}
	s.follow(&corev1.ConfigMapList{}, namespace, func(obj client.Object) {
		number, err := strconv.Atoi(obj.(*corev1.ConfigMap).Data["commit"])
		m.mu.Lock()
		defer m.mu.Unlock()
		for name := obj.GetName(); err == nil && len(m.applied[name]) <= number; {
			m.applied[name] = append(m.applied[name], time.Now())
		}
	})
	commit := func(number int) error {
		_, err := repo.commit(map[string]string{"app.yaml": fmt.Sprintf(
			"apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: %s, name: config}\ndata: {commit: '%d'}\n",
			namespace, number)})
		m.mu.Lock()
		defer m.mu.Unlock()
		m.committed = append(m.committed, time.Now())
		return err
	}
	testbed.Must(s.t, commit(0))
	s.createSource(namespace, repo, "1s")
	s.kubectl(manifests.String(), "create", "-f", "-")

	ctx, cancel := context.WithCancel(s.t.Context())
	done := make(chan struct{})
	s.t.Cleanup(func() { cancel(); <-done })
	go func() {
		defer close(done)
		for number, tick := 1, time.Tick(commitInterval); ctx.Err() == nil; {
			<-tick
			if _, err := m.delays(time.Time{}, time.Now()); lone && err != nil {
				continue
			}
			if err := commit(number); err != nil {
				s.t.Error(err)
				return
			}
			number++
		}
	}()
	return m
}

// delays returns the sorted times from commit to apply, for each app and each commit in a period, or else the
// first commit after it. It fails if one is not applied yet.
func (m *sample) delays(from, to time.Time) (delays []time.Duration, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for number, at := range m.committed {
		if at.Before(from) || (at.After(to) && len(delays) > 0) {
			continue
		}
		for name, applied := range m.applied {
			if len(applied) <= number {
				return nil, fmt.Errorf("%s does not have commit %d", name, number)
			}
			delays = append(delays, applied[number].Sub(at))
		}
	}
	if len(delays) == 0 {
		return nil, errors.New("no commit has been made")
	}
	slices.Sort(delays)
	return delays, nil
}

// createSource creates a source that is named after its namespace. It waits for the artifact, because a
// Kustomization that finds none may not look again for 30 seconds.
func (s *site) createSource(namespace string, repo *repository, interval string) {
	s.t.Helper()
	s.kubectl(sourceManifest(namespace, namespace, repo.url, interval, ""), "create", "-f", "-")
	s.kubectl("", "wait", "-n", namespace, "gitrepository/"+namespace, "--for=condition=Ready", "--timeout=3m")
}
