//go:build chaos

package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// errNoTarget means that a fault cannot strike just now. It is not counted, and another is drawn.
var errNoTarget = errors.New("no target")

// fault is one kind of harm. strike returns whom it hit; what takes time goes on in the background.
type fault struct {
	name   string
	weight int
	strike strike
}

type strike func(ctx context.Context, s *stage, dice *rand.Rand) (target string, err error)

var allFaults = slices.Concat(quickFaults, slowFaults)

var quickFaults = []fault{
	{"kill a member", 6, signal(aMember, kill)},
	{"kill a member, reported late", 4, signal(aMember, killUnreported)},
	{"kill a member for its memory", 3, signal(aMember, killForMemory)},
	{"terminate a member", 9, signal(aMember, terminate)},
	{"pause a member", 10, signal(aMember, pause)},
	{"kill the leader", 2, signal(theLeader, kill)},
	{"terminate the leader", 2, signal(theLeader, terminate)},
	{"pause the leader", 2, signal(theLeader, pause)},
	{"kill all servers", 1, signal(allServers, kill)},
	{"terminate all servers", 1, signal(allServers, terminate)},
	{"pause all servers", 1, signal(allServers, pause)},
	{"cut off a member", 8, onLink(aMember, cut)},
	{"delay a member", 8, onLink(aMember, delay)},
	{"expire a member's watches", 5, onLink(aMember, expire)},
	{"cut off a server", 2, onLink(aServer, cut)},
	{"delay a server", 4, onLink(aServer, delay)},
	{"expire a server's watches", 3, onLink(aServer, expire)},
	{"restart the API server", 1, restartAPIServer},
	{"restart etcd", 1, restartEtcd},
	{"delete a member's Lease", 8, inAnyRing(onRing(deleteLease))},
	{"forbid a member to list", 4, in(libraryRing, forbidListing)},
	{"delete the leader's Lease", 2, deleteLeaderLease},
	{"delete a webhook configuration", 5, inAnyRing(onRing(deleteWebhookConfiguration))},
	{"delete a Ring's status", 5, inAnyRing(onRing(deleteStatus))},
	{"edit a Ring", 5, inAnyRing(onRing(editRing))},
	{"re-create a Ring", 1, inAnyRing(recreateRing)},
	{"rotate the certificates", 4, rotateCertificates},
	{"crash a member again and again", 1, in(libraryRing, crashLoop)},
	{"force-delete a member's Pod", 3, in(libraryRing, onPod(forceDelete))},
	{"report a member's Pod as lost", 3, in(libraryRing, onPod(reportLost))},
	{"roll the members out", 2, in(libraryRing, rollout(members, false))},
	{"roll back in mid-rollout", 2, in(libraryRing, rollout(members/2, true))},
	{"leave a rollout stuck", 1, in(libraryRing, rollout(1, false))},
	{"scale the members", 2, in(libraryRing, scale)},

	{"kill a launcher alone", 3, onLauncher(killLauncher)},
	{"kill a launcher's container, reported late", 2, onLauncher(killContainer)},
	{"terminate a launcher", 4, onLauncher(terminateLauncher)},
	{"pause a launcher alone", 4, onLauncher(pauseLauncher)},
	{"pause a launcher's container", 4, onLauncher(pauseContainer)},
	{"kill a launcher's child", 4, onLauncher(killChild)},
	{"kill a launcher's watchdog", 1, onLauncher(killWatchdog)},
	{"cut off a launcher", 4, onLink(aLauncher, cut)},
	{"delay a launcher", 3, onLink(aLauncher, delay)},
	{"expire a launcher's watches", 2, onLink(aLauncher, expire)},
	{"delete a launcher's Lease", 2, in(launcherRing, onRing(deleteLease))},
	{"forbid a launcher to list", 1, in(launcherRing, forbidListing)},
	{"edit the launchers' Ring", 1, in(launcherRing, onRing(editRing))},
	{"re-create the launchers' Ring", 1, in(launcherRing, recreateRing)},
	{"crash a launcher again and again", 1, in(launcherRing, crashLoop)},
	{"force-delete a launcher's Pod", 1, in(launcherRing, onPod(forceDelete))},
	{"report a launcher's Pod as lost", 1, in(launcherRing, onPod(reportLost))},
	{"roll the launchers out", 2, in(launcherRing, rollout(launchers, false))},
	{"roll the launchers back in mid-rollout", 1, in(launcherRing, rollout(1, true))},
	{"scale the launchers", 3, in(launcherRing, scale)},
}

func pick[T any](dice *rand.Rand, from []T) T { return from[dice.IntN(len(from))] }

func between(dice *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(dice.Int64N(int64(most-least)))
}

type victims func(context.Context, *stage, *rand.Rand) []*replica

func aMember(_ context.Context, s *stage, dice *rand.Rand) []*replica {
	return []*replica{pick(dice, s.ring(libraryRing).members)}
}

func aLauncher(_ context.Context, s *stage, dice *rand.Rand) []*replica {
	return []*replica{pick(dice, s.ring(launcherRing).members)}
}

func aServer(_ context.Context, s *stage, dice *rand.Rand) []*replica {
	return []*replica{pick(dice, s.servers)}
}

func allServers(_ context.Context, s *stage, _ *rand.Rand) []*replica { return s.servers }

func leaderLease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: testbed.Namespace, Name: "signet-leader"}}
}

// theLeader goes by the logs, because the name in the Lease does not tell which process it is.
func theLeader(_ context.Context, s *stage, _ *rand.Rand) []*replica {
	for _, r := range s.servers {
		if p := r.current.Load(); p != nil && strings.Contains(strings.ToLower(p.Log()), "successfully acquired lease") {
			return []*replica{r}
		}
	}
	return nil
}

func kill(s *stage, p *process, _ time.Duration)      { s.end(p, syscall.SIGKILL) }
func terminate(s *stage, p *process, _ time.Duration) { s.end(p, syscall.SIGTERM) }
func pause(s *stage, p *process, span time.Duration)  { s.pause(p, span) }

func killForMemory(s *stage, p *process, _ time.Duration) {
	p.outOfMemory.Store(true)
	s.end(p, syscall.SIGKILL)
}

func killUnreported(s *stage, p *process, _ time.Duration) {
	p.reportLate.Store(true)
	s.end(p, syscall.SIGKILL)
	s.faults.Go(func() { time.Sleep(reportDelay + time.Second) }) // The fault lasts until the report has come.
}

// pastTheLease is mostly long enough for another member to have started work.
func pastTheLease(dice *rand.Rand) time.Duration {
	return between(dice, leaseDuration+time.Second, 3*leaseDuration)
}

// signal strikes all of its victims or none.
func signal(choose victims, send func(*stage, *process, time.Duration)) strike {
	return func(ctx context.Context, s *stage, dice *rand.Rand) (string, error) {
		replicas, span := choose(ctx, s, dice), pastTheLease(dice)
		var claimed []*process
		for _, r := range replicas {
			if p := r.claim(); p != nil {
				claimed = append(claimed, p)
			}
		}
		if len(claimed) == 0 || len(claimed) < len(replicas) {
			for _, p := range claimed {
				p.doomed.Unlock()
			}
			return "", errNoTarget
		}
		var names []string
		for _, p := range claimed {
			send(s, p, span)
			names = append(names, p.name)
		}
		return strings.Join(names, ", "), nil
	}
}

func cut(l *link, _ *rand.Rand, span time.Duration)    { l.cut(span) }
func expire(l *link, _ *rand.Rand, span time.Duration) { l.expireWatches(span) }
func delay(l *link, dice *rand.Rand, span time.Duration) {
	l.slow(between(dice, 50*time.Millisecond, leaseDuration/8), span)
}

// onLink counts a fault only if a request or a watch meets it. A member renews its Lease more than once a second.
func onLink(choose victims, harm func(*link, *rand.Rand, time.Duration)) strike {
	return func(ctx context.Context, s *stage, dice *rand.Rand) (string, error) {
		r, span := choose(ctx, s, dice)[0], between(dice, time.Second, 2*leaseDuration)
		p := r.current.Load()
		if p == nil {
			return "", errNoTarget
		}
		before := r.link.harmed.Load()
		harm(r.link, dice, span)
		s.faults.Go(func() { time.Sleep(span) })
		for began := time.Now(); r.link.harmed.Load() == before; {
			if time.Since(began) > time.Second || !sleep(ctx, 10*time.Millisecond) {
				return "", errNoTarget
			}
		}
		return p.name, nil
	}
}

func restartAPIServer(ctx context.Context, s *stage, _ *rand.Rand) (string, error) {
	return "kube-apiserver", s.restart(ctx, s.Env.ControlPlane.GetAPIServer())
}

func restartEtcd(ctx context.Context, s *stage, _ *rand.Rand) (string, error) {
	return "etcd", s.restart(ctx, s.Env.ControlPlane.Etcd)
}

func deleteLeaderLease(ctx context.Context, s *stage, _ *rand.Rand) (string, error) {
	return leaderLease().Name, s.remove(ctx, leaderLease())
}

func (s *stage) remove(ctx context.Context, obj client.Object) error {
	err := s.Client.Delete(ctx, obj)
	if apierrors.IsNotFound(err) {
		return errNoTarget
	}
	return err
}

// rotateCertificates gives the servers a new CA and certificate, one some time after the other.
func rotateCertificates(_ context.Context, s *stage, dice *rand.Rand) (string, error) {
	if !s.rotating.TryLock() {
		return "", errNoTarget
	}
	s.faults.Go(func() {
		defer s.rotating.Unlock()
		certs, err := s.issueCertificate()
		for _, i := range dice.Perm(servers) {
			if err == nil {
				err = s.mount(s.servers[i].name, certs)
			}
			time.Sleep(between(dice, 0, 2*time.Second))
		}
		if err != nil {
			s.t.Errorf("rotating the certificates: %v", err)
		}
	})
	return "all servers", nil
}
