package shard

import (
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
	"github.com/signet-k8s/signet/internal/tenure"
)

// answerDelay holds back an answer that nobody waits for. Sent at once, every member's would compete
// with the handover, and make the new holders' consistent lists wait for the API server's cache.
const answerDelay = time.Second

var errLeaseLost = errors.New("the Lease was fenced, replaced or deleted")

// keepMembership holds one Lease after another until running ends. It gives up the last one when
// stopped is closed. Requests use ctx.
func (m *Member) keepMembership(running, ctx context.Context, stopped <-chan struct{}) error {
	name := m.newLeaseName()
	for running.Err() == nil {
		ring, err := m.awaitRing(running)
		if err != nil {
			return ignoreIfStopped(running, err)
		}
		sent := time.Now()
		lease, err := m.createLease(ctx, ring, name)
		// An earlier try arrived after all. Left alone, that Lease would get a share until it ran out.
		if apierrors.IsAlreadyExists(err) {
			if err = m.releaseStray(ctx, client.ObjectKeyFromObject(lease)); err == nil {
				name = m.newLeaseName()
				continue
			}
		}
		if err != nil {
			m.leaseFailed.Store(new(time.Now()))
			m.log.Error(err, "Could not create a Lease; retrying")
			pause(running, wait.Jitter(time.Second/2, 1))
			continue
		}
		name = m.newLeaseName()
		log := m.log.WithValues("member", lease.Name)
		log.Info("Joined the Ring")
		m.gate.open(&term{Tenure: tenure.New(ring.UID, m.opts.LeaseDuration, sent), ring: ring.UID, lease: lease.UID, leaseName: lease.Name})

		if err := m.holdLease(ctx, lease, stopped); err != nil {
			// Reconciles may still be running, so the Lease is the coordinator's to end.
			m.gate.expire()
			log.Error(err, "No longer a member; cancelling all work")
			continue
		}
		m.gate.expire()
		if err := m.releaseLease(ctx, lease); err != nil {
			log.Error(err, "Could not release the Lease, so the partitions move when it runs out")
		} else {
			log.Info("Left the Ring")
		}
	}
	return nil
}

func (m *Member) newLeaseName() string {
	return fmt.Sprintf("%s-%s-%s", m.opts.Ring, m.opts.Name, rand.String(5))
}

// releaseStray ends a Lease of this member's that it never came to use.
func (m *Member) releaseStray(ctx context.Context, key client.ObjectKey) error {
	reading, cancel := context.WithTimeout(ctx, m.opts.LeaseDuration/2)
	defer cancel()
	stray := &coordinationv1.Lease{}
	if err := m.control.Get(reading, key, stray); err != nil {
		return client.IgnoreNotFound(err)
	}
	// One that has answered a table is a namesake's, however unlikely that is.
	if stray.Annotations[v1alpha1.AnnotationApplied] != "" {
		return nil
	}
	return m.releaseLease(ctx, stray)
}

func (m *Member) createLease(ctx context.Context, ring *v1alpha1.Ring, name string) (*coordinationv1.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, m.opts.LeaseDuration/2)
	defer cancel()
	now := metav1.NowMicro()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: m.leaseNamespace(ring), Name: name, Labels: map[string]string{v1alpha1.LabelRing: ring.Name}},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &name, LeaseDurationSeconds: m.leaseSeconds(), AcquireTime: &now, RenewTime: &now,
		},
	}
	lease.Annotations = m.gate.snapshot().problemAnnotations()
	return lease, m.control.Create(ctx, lease)
}

func (m *Member) leaseSeconds() *int32 { return new(int32(m.opts.LeaseDuration / time.Second)) }

// holdLease renews the Lease and answers each table. It returns nil when the member has no more
// work and should leave.
func (m *Member) holdLease(ctx context.Context, lease *coordinationv1.Lease, stopped <-chan struct{}) error {
	// If a renewal is never answered, a fifth of the duration is left for the next.
	interval, patience := m.opts.LeaseDuration/4, m.opts.LeaseDuration/3
	due := time.Now().Add(interval)
	written := maps.Clone(lease.Annotations)
	var lastErr error
	for {
		now := m.gate.snapshot()
		switch {
		case now.leaseName == "":
			return errors.Join(errors.New("the Lease could not be renewed in time"), lastErr)
		case now.closed && now.held.IsEmpty() && (!now.shuttingDown || stopped == nil):
			return nil
		}
		annotations := now.answer.Annotations()
		if now.closed {
			annotations[v1alpha1.AnnotationLeaving] = "true"
		}
		maps.Copy(annotations, now.problemAnnotations())

		sent := time.Now()
		if lastErr == nil && !maps.Equal(annotations, written) {
			if now.awaited || now.closed {
				due = sent
			} else if soon := sent.Add(answerDelay); soon.Before(due) {
				due = soon
			}
		}
		if !sent.Before(due) {
			attempt, cancel := context.WithTimeout(ctx, min(time.Until(now.deadline), patience))
			lastErr = m.updateLease(attempt, lease, func(next *coordinationv1.Lease) { m.renew(next, annotations) })
			cancel()
			switch {
			case errors.Is(lastErr, errLeaseLost):
				return lastErr
			case lastErr != nil:
				m.leaseFailed.Store(new(time.Now()))
				due = sent.Add(min(interval/4, time.Second/2))
			default:
				m.gate.renewed(sent)
				m.leaseWritten.Store(&sent)
				written, due = annotations, sent.Add(interval)
			}
			continue
		}
		select {
		case <-now.changed:
		case <-stopped:
			stopped = nil
		case <-time.After(min(time.Until(due), time.Until(now.deadline))):
		}
	}
}

// renew also puts back whatever someone else has edited.
func (m *Member) renew(lease *coordinationv1.Lease, annotations map[string]string) {
	lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = new(metav1.NowMicro()), m.leaseSeconds()
	metav1.SetMetaDataLabel(&lease.ObjectMeta, v1alpha1.LabelRing, m.opts.Ring)
	if m.opts.LeaseAnnotations != nil {
		for key, value := range m.opts.LeaseAnnotations() {
			if metav1.SetMetaDataAnnotation(&lease.ObjectMeta, key, value); value == "" {
				delete(lease.Annotations, key)
			}
		}
	}
	for _, key := range []string{
		v1alpha1.AnnotationApplied, v1alpha1.AnnotationHeld, v1alpha1.AnnotationLeaving, v1alpha1.AnnotationProblem, v1alpha1.AnnotationProblemWithObjects,
	} {
		if value, ok := annotations[key]; ok {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, key, value)
		} else {
			delete(lease.Annotations, key)
		}
	}
}

func (m *Member) releaseLease(ctx context.Context, lease *coordinationv1.Lease) error {
	ctx, cancel := context.WithTimeout(ctx, min(m.opts.LeaseDuration, 5*time.Second))
	defer cancel()
	err := m.updateLease(ctx, lease, func(next *coordinationv1.Lease) {
		next.Spec.HolderIdentity = nil
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, v1alpha1.AnnotationHeld, "")
	})
	if err == nil && m.gate.snapshot().ring == nil {
		// No coordinator will clear it away. Members need not have this right.
		_ = m.control.Delete(ctx, lease, client.Preconditions{UID: &lease.UID})
	}
	if errors.Is(err, errLeaseLost) {
		return nil
	}
	return err
}

// updateLease changes the Lease if it is still this member's. The update carries the UID and the
// resourceVersion, so it can neither undo a fence nor bring a deleted Lease back.
func (m *Member) updateLease(ctx context.Context, lease *coordinationv1.Lease, change func(*coordinationv1.Lease)) error {
	for {
		next := lease.DeepCopy()
		change(next)
		err := m.control.Update(ctx, next)
		if err == nil {
			*lease = *next
			return nil
		}
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		// The newer version may be our own, whose reply was lost.
		current := &coordinationv1.Lease{}
		if err := m.control.Get(ctx, client.ObjectKeyFromObject(lease), current); client.IgnoreNotFound(err) != nil {
			return err
		}
		if current.UID != lease.UID || ptr.Deref(current.Spec.HolderIdentity, "") != lease.Name {
			return errLeaseLost
		}
		*lease = *current
	}
}

// pause waits, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
