package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/table"
)

// answerDelay holds back an answer that nobody waits for. If every member sent one at once, they would
// compete with the handover, and make the new holders' consistent lists wait for the API server's cache.
const answerDelay = time.Second

var errLeaseLost = errors.New("the Lease was fenced, replaced or deleted")

// HoldLease joins the Ring or stands for election, and does so again under a new name whenever the Lease ends. To
// leave, end running, call ShutDown on the Tracker, and close stopped once nothing can write any more. The Lease is
// renewed until then. HoldLease then releases it, and returns running's error. It returns another error only if the
// Ring takes no such members, or after [Member.Rewound].
func (m *Member) HoldLease(running context.Context, stopped <-chan struct{}) error {
	running, cancel := context.WithCancel(running)
	defer cancel()
	defer context.AfterFunc(m.timeline, cancel)()
	err := m.holdLeases(running, stopped)
	return cmp.Or(context.Cause(m.timeline), err)
}

func (m *Member) holdLeases(running context.Context, stopped <-chan struct{}) error {
	ctx := context.WithoutCancel(running)
	name := m.newLeaseName()
	last := &coordinationv1.Lease{}
	for m.timeline.Err() == nil && running.Err() == nil && !m.Tracker.Snapshot().ShuttingDown {
		awaitTurn := m.awaitRing
		if m.opts.ElectionNamespace != "" {
			awaitTurn = m.awaitRingOrVacancy
		}
		ring, err := awaitTurn(running)
		if err != nil {
			return err
		}
		sent := time.Now()
		lease, err := m.createLease(ctx, ring, name)
		// An earlier attempt created the Lease after all. Unless it is released, it gets partitions until it expires.
		if apierrors.IsAlreadyExists(err) {
			err = m.releaseUnusedLease(ctx, client.ObjectKeyFromObject(lease))
			if err == nil {
				name = m.newLeaseName()
				continue
			}
		}
		if err != nil {
			m.leaseFailed.Store(new(time.Now()))
			m.election.standingBy.Store(false)
			m.opts.Log.Error(err, "Could not create a Lease; retrying")
			sleep.For(running, wait.Jitter(time.Second/2, 1))
			continue
		}
		if err := m.checkTime("Leases", last, lease); err != nil {
			return err
		}
		name, last = m.newLeaseName(), lease
		m.useLease(ctx, ring, lease, sent, stopped)
	}
	return running.Err()
}

// useLease works under a new Lease until it ends. ring is nil for an election.
func (m *Member) useLease(
	ctx context.Context, ring *v1alpha1.Ring, lease *coordinationv1.Lease, sent time.Time, stopped <-chan struct{},
) {
	log := m.opts.Log.WithValues("member", lease.Name)
	if err := m.recordInTerminationLog(lease.Name); err != nil {
		log.Error(err, "Cannot write the termination log, so a crash is noticed only when the Lease runs out")
	}
	if ring == nil {
		defer m.stand(ctx, lease.Name, sent)()
	} else {
		log.Info("Joined the Ring")
		m.Tracker.SetLease(ring.UID, lease.UID, lease.Name, m.opts.LeaseDuration, sent)
		m.election.joined(lease.Namespace)
	}

	err := m.renewLease(ctx, lease, stopped)
	m.Tracker.ExpireLease()
	if err != nil {
		// Reconciles may still be running, so the member must not release the Lease. Whoever takes over ends it.
		m.LeasesLost.Add(1)
		log.Error(err, "No longer a member; cancelling all work")
	} else if err := m.releaseLease(ctx, lease); err != nil {
		log.Error(err, "Could not release the Lease, so the partitions move when it runs out")
	} else if ring != nil {
		log.Info("Left the Ring")
	}
}

func (m *Member) newLeaseName() string {
	return fmt.Sprintf("%s-%s-%s", m.opts.Ring, m.opts.Name, rand.String(5))
}

// releaseUnusedLease releases a Lease that this member created without learning that it had.
func (m *Member) releaseUnusedLease(ctx context.Context, key client.ObjectKey) error {
	getCtx, cancel := request.WithTimeout(ctx, m.opts.LeaseDuration/2)
	defer cancel()
	unused := &coordinationv1.Lease{}
	if err := m.client.Get(getCtx, key, unused); err != nil {
		return client.IgnoreNotFound(err)
	}
	// A Lease that has answered a table belongs to another member that drew the same name.
	if unused.Annotations[v1alpha1.AnnotationApplied] != "" {
		return nil
	}
	return m.releaseLease(ctx, unused)
}

func (m *Member) createLease(
	ctx context.Context, ring *v1alpha1.Ring, name string, opts ...client.CreateOption,
) (*coordinationv1.Lease, error) {
	ctx, cancel := request.WithTimeout(ctx, m.opts.LeaseDuration/2)
	defer cancel()
	now, namespace, state := metav1.NowMicro(), m.opts.ElectionNamespace, m.Tracker.Snapshot()
	state.ForElection = ring == nil
	if ring != nil {
		namespace = m.leaseNamespace(ring)
	}
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, Labels: map[string]string{v1alpha1.LabelRing: m.opts.Ring},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &name, LeaseDurationSeconds: m.leaseSeconds(), AcquireTime: &now, RenewTime: &now,
		},
	}
	lease.Annotations = m.leaseAnnotations(state)
	m.setReports(lease, state)
	return lease, m.client.Create(ctx, lease, opts...)
}

func (m *Member) leaseSeconds() *int32 { return new(int32(m.opts.LeaseDuration / time.Second)) }

// renewLease keeps renewing the Lease, and answers each table. It returns nil when the member has
// no more work and should leave.
func (m *Member) renewLease(ctx context.Context, lease *coordinationv1.Lease, stopped <-chan struct{}) error {
	// If a renewal is never answered, a fifth of the duration is left for the next.
	interval, timeout := m.opts.LeaseDuration/4, m.opts.LeaseDuration/3
	due := time.Now().Add(interval)
	written := maps.Clone(lease.Annotations)
	var lastErr error
	var pending table.Wait
	for {
		state := m.Tracker.Snapshot()
		switch {
		case m.timeline.Err() != nil:
			return context.Cause(m.timeline)
		case state.LeaseName == "":
			return errors.Join(errors.New("the Lease could not be renewed in time"), lastErr)
		case state.Leaving && state.Held.IsEmpty() && (!state.ShuttingDown || stopped == nil):
			return nil
		}
		annotations, sent := m.leaseAnnotations(state), time.Now()
		pending = pending.Next(state.Pending.Partitions, sent)
		if pending.Overdue(sent) && !state.ForElection {
			annotations[v1alpha1.AnnotationPending] = state.Pending.Partitions.String()
		}
		if lastErr == nil && !maps.Equal(annotations, written) {
			// The server must hear of a child's crash before the next child starts on the same share.
			hasCrashed := annotations[v1alpha1.AnnotationChildCrash] != written[v1alpha1.AnnotationChildCrash]
			if state.Releasing || state.Leaving || state.Departing || hasCrashed {
				due = sent
			} else if soon := sent.Add(answerDelay); soon.Before(due) {
				due = soon
			}
		}
		if !sent.Before(due) {
			attempt, cancel := request.WithTimeout(ctx, min(time.Until(state.Deadline), timeout))
			lastErr = m.updateLease(attempt, lease, func(next *coordinationv1.Lease) {
				m.setRenewal(next, annotations)
				m.setReports(next, state)
			})
			cancel()
			switch {
			case errors.Is(lastErr, errLeaseLost):
				return lastErr
			case lastErr != nil:
				m.leaseFailed.Store(new(time.Now()))
				due = sent.Add(min(interval/4, time.Second/2))
			default:
				m.Tracker.LeaseRenewed(sent)
				m.leaseWritten.Store(&sent)
				written, due = annotations, sent.Add(interval)
			}
			continue
		}
		select {
		case <-state.Changed:
		case <-stopped:
			stopped = nil
		case <-time.After(min(time.Until(pending.Sooner(due, sent)), time.Until(state.Deadline))):
		}
	}
}

// leaseAnnotations returns the annotations of the protocol that the Lease should have.
func (m *Member) leaseAnnotations(state inflight.Snapshot) map[string]string {
	annotations := state.Answer.Annotations()
	maps.Copy(annotations, m.identity)
	if state.Leaving || state.Departing || state.ForElection {
		annotations[v1alpha1.AnnotationLeaving] = "true"
	}
	if !state.Lingering.IsEmpty() {
		annotations[v1alpha1.AnnotationServing] = state.Lingering.String()
	}
	if state.ForElection {
		annotations[v1alpha1.AnnotationElected] = "true"
	}
	if state.Problem.Sentence != "" {
		annotations[v1alpha1.AnnotationProblem] = state.Problem.Sentence
	}
	if state.Problem.BlockedBy != "" {
		annotations[v1alpha1.AnnotationBlockedBy] = state.Problem.BlockedBy
	}
	for annotation, value := range state.Notes {
		if value != "" {
			annotations[annotation] = value
		}
	}
	if state.Problem.WithObjects {
		annotations[v1alpha1.AnnotationProblemWithObjects] = "true"
	}
	return annotations
}

// setRenewal sets every field that a renewal writes, so it also undoes anyone else's edits of them.
func (m *Member) setRenewal(lease *coordinationv1.Lease, annotations map[string]string) {
	lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = new(metav1.NowMicro()), m.leaseSeconds()
	metav1.SetMetaDataLabel(&lease.ObjectMeta, v1alpha1.LabelRing, m.opts.Ring)
	// A launcher says itself what it still serves.
	delete(lease.Annotations, v1alpha1.AnnotationServing)
	if serving, ok := annotations[v1alpha1.AnnotationServing]; ok {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, v1alpha1.AnnotationServing, serving)
	}
	if m.opts.LeaseAnnotations != nil {
		for key, value := range m.opts.LeaseAnnotations() {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, key, value)
			if value == "" {
				delete(lease.Annotations, key)
			}
		}
	}
	for _, key := range []string{
		v1alpha1.AnnotationApplied, v1alpha1.AnnotationHeld, v1alpha1.AnnotationLeaving, v1alpha1.AnnotationProblem,
		v1alpha1.AnnotationProblemWithObjects, v1alpha1.AnnotationPending, v1alpha1.AnnotationUnheld,
		v1alpha1.AnnotationRevision, v1alpha1.AnnotationPod, v1alpha1.AnnotationElected, v1alpha1.AnnotationPool,
		v1alpha1.AnnotationWeight, v1alpha1.AnnotationBlockedBy, v1alpha1.AnnotationUndecodable,
		v1alpha1.AnnotationChildCrash, v1alpha1.AnnotationCleared,
	} {
		if value, ok := annotations[key]; ok {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, key, value)
		} else {
			delete(lease.Annotations, key)
		}
	}
}

// setReports adds the load and the activity to a write that is made anyway. They are never a reason for one.
func (m *Member) setReports(lease *coordinationv1.Lease, state inflight.Snapshot) {
	if m.opts.Activity != nil {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, v1alpha1.AnnotationActivity, m.opts.Activity())
	}
	if m.opts.Load != nil && state.Ring != nil && !state.ForElection {
		report := m.opts.Load(state)
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, v1alpha1.AnnotationLoad, report)
		if report == "" {
			delete(lease.Annotations, v1alpha1.AnnotationLoad)
		}
	}
}

func (m *Member) releaseLease(ctx context.Context, lease *coordinationv1.Lease) error {
	ctx, cancel := request.WithTimeout(ctx, min(m.opts.LeaseDuration, 5*time.Second))
	defer cancel()
	err := m.updateLease(ctx, lease, func(next *coordinationv1.Lease) {
		next.Spec.HolderIdentity = nil
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, v1alpha1.AnnotationHeld, "")
	})
	// The Lease of an election stays, because those who stand by wait out one that vanishes.
	if err == nil && m.Tracker.Snapshot().Ring == nil && !forElection(lease) {
		// Without a Ring, no coordinator deletes the Lease. The error is ignored because members need not have this right.
		_ = m.client.Delete(ctx, lease, client.Preconditions{UID: &lease.UID})
	}
	if errors.Is(err, errLeaseLost) {
		return nil
	}
	return err
}

// updateLease changes the Lease if it is still this member's. The update carries the UID and the
// resourceVersion, so it can neither undo a fence nor bring a deleted Lease back.
func (m *Member) updateLease(
	ctx context.Context, lease *coordinationv1.Lease, change func(*coordinationv1.Lease),
) error {
	for {
		next := lease.DeepCopy()
		change(next)
		err := m.client.Update(ctx, next)
		if err == nil {
			*lease = *next
			return nil
		}
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		// The conflict may be with an earlier update of this member's, whose response was lost.
		current := &coordinationv1.Lease{}
		if err := m.client.Get(ctx, client.ObjectKeyFromObject(lease), current); client.IgnoreNotFound(err) != nil {
			return err
		}
		if current.UID != lease.UID {
			return errLeaseLost
		}
		if err := m.checkTime("its Lease", lease, current); err != nil {
			return err
		}
		if ptr.Deref(current.Spec.HolderIdentity, "") != lease.Name {
			return errLeaseLost
		}
		*lease = *current
	}
}
