//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// pod is what a replica's processes run in. It never changes.
type pod struct {
	*corev1.Pod
	revision string
}

func (s *stage) newPod(namespace, revision string) *pod {
	m := metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("pod", s.pods.Add(1))}
	return &pod{&corev1.Pod{ObjectMeta: m, Spec: testbed.Deployment(m).Spec.Template.Spec}, revision}
}

// createPod ignores errors: the Pod mostly exists, and processes start while the API server is down too.
func (s *stage) createPod(ctx context.Context, p *pod) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = s.Client.Create(ctx, p.DeepCopy())
}

// onPod harms a member's Pod, and leaves its process running.
func onPod(harm func(context.Context, client.Client, *corev1.Pod) error) ringStrike {
	return func(ctx context.Context, s *stage, of *ring, dice *rand.Rand) (string, error) {
		p := pick(dice, of.members).pod.Load()
		if p == nil {
			return "", errNoTarget
		}
		err := harm(ctx, s.Client, p.DeepCopy())
		if apierrors.IsNotFound(err) {
			return "", errNoTarget
		}
		return p.Name, err
	}
}

func forceDelete(ctx context.Context, c client.Client, pod *corev1.Pod) error {
	return c.Delete(ctx, pod, client.GracePeriodSeconds(0))
}

// reportLost gives a Pod the status of one whose node was out of reach.
func reportLost(ctx context.Context, c client.Client, pod *corev1.Pod) error {
	return testbed.PatchPodStatus(ctx, c, pod, corev1.PodStatus{
		Phase: corev1.PodFailed, Conditions: readiness(corev1.ConditionFalse),
		ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "ContainerStatusUnknown"},
		}}},
	})
}

func readiness(status corev1.ConditionStatus) []corev1.PodCondition {
	return []corev1.PodCondition{{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.Now()}}
}

func hasJoined(p *testbed.Process) bool { return strings.Contains(p.Log(), "Joined the Ring") }

// claimJoined waits until it has claimed a process of the replica's that has joined the Ring.
func (r *replica) claimJoined(ctx context.Context) (p *process, err error) {
	err = testbed.Wait(ctx, func() error {
		p = r.claim()
		if p == nil {
			return errors.New(r.name + " has no process to claim")
		} else if !hasJoined(p.Process) {
			p.doomed.Unlock()
			return errors.New(p.name + " has not joined")
		}
		return nil
	})
	return p, err
}

// changeMembers runs a change in the background, unless another is running.
func (s *stage) changeMembers(ctx context.Context, of *ring, change func() error) (string, error) {
	if !of.rolling.TryLock() {
		return "", errNoTarget
	}
	s.faults.Go(func() {
		defer of.rolling.Unlock()
		if err := change(); err != nil && ctx.Err() == nil {
			s.t.Errorf("changing the members of %s: %v", of.name, err)
		}
	})
	return "the members of " + of.name, nil
}

// crashLoop kills three processes of one Pod, each soon after it has joined.
func crashLoop(ctx context.Context, s *stage, of *ring, dice *rand.Rand) (string, error) {
	return s.changeMembers(ctx, of, func() error {
		r := pick(dice, slices.DeleteFunc(slices.Clone(of.members), isSpare))
		for range 3 {
			p, err := r.claimJoined(ctx)
			if err != nil {
				return err
			}
			sleep(ctx, between(dice, 0, time.Second))
			p.reportLate.Store(dice.IntN(2) == 0)
			p.signalled.Store(true)
			p.Kill()
		}
		return nil
	})
}

func isSpare(r *replica) bool { return r.pod.Load() == nil }

// rollout replaces that many Pods by ones of a new revision, with a surge of one, and may then undo that.
func rollout(pods int, undo bool) ringStrike {
	return func(ctx context.Context, s *stage, of *ring, _ *rand.Rand) (string, error) {
		return s.changeMembers(ctx, of, func() error {
			before := of.revision
			if err := s.rollTo(ctx, of, fmt.Sprint("revision", s.pods.Load()), pods); err != nil || !undo {
				return err
			}
			return s.rollTo(ctx, of, before, of.replicas)
		})
	}
}

func (s *stage) rollTo(ctx context.Context, of *ring, revision string, pods int) error {
	of.revision = revision
	for _, old := range of.members {
		if leaving := old.pod.Load(); pods == 0 || leaving == nil || leaving.revision == revision {
			continue
		}
		pods--
		if err := s.addPod(ctx, of); err != nil {
			return err
		}
		if err := s.removePod(ctx, old); err != nil {
			return err
		}
	}
	return nil
}

// scale goes to one Pod more than usual, then to one fewer, and back.
func scale(ctx context.Context, s *stage, of *ring, dice *rand.Rand) (string, error) {
	return s.changeMembers(ctx, of, func() error {
		if err := s.addPod(ctx, of); err != nil {
			return err
		}
		sleep(ctx, between(dice, 0, leaseDuration))
		for _, i := range dice.Perm(len(of.members))[:2] {
			if err := s.removePod(ctx, of.members[i]); err != nil {
				return err
			}
		}
		sleep(ctx, between(dice, 0, leaseDuration))
		return s.addPod(ctx, of)
	})
}

// addPod starts a spare, and waits until it has joined.
func (s *stage) addPod(ctx context.Context, of *ring) error {
	spare := of.members[slices.IndexFunc(of.members, isSpare)]
	spare.pod.Store(s.newPod(of.leaseNamespace, of.revision))
	p, err := spare.claimJoined(ctx)
	if err == nil {
		p.doomed.Unlock()
	}
	return err
}

// removePod makes a replica a spare, and waits until its process has ended.
func (s *stage) removePod(ctx context.Context, r *replica) error {
	p, err := r.claimJoined(ctx)
	if err != nil {
		return err
	}
	leaving := r.pod.Swap(nil)
	s.end(p, syscall.SIGTERM)
	<-p.Done()
	_ = forceDelete(ctx, s.Client, leaving.DeepCopy()) // A Pod that is left over does no harm.
	return nil
}
