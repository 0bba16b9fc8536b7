//go:build chaos

package chaos

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

// slowFaults each hold a run up for half a minute or more.
var slowFaults = []fault{
	{"restore etcd", 1, restoreEtcd(false)},
	{"restore etcd, with a bumped revision", 1, restoreEtcd(true)},
	{"silence a member's connection", 3, in(libraryRing, silenceMember)},
	{"silence the leader's connection", 1, silenceLeader},
	{"let a member's API server lag", 2, in(libraryRing, lagBehind)},
	{"take the members' backend down", 1, in(libraryRing, failBackend)},
}

// restoreEtcd first lets the users and the other faults finish, so that it undoes nothing that the checker expects.
// What it does undo is an edit of each Ring's key, with the drains and the tables that follow.
func restoreEtcd(bump bool) strike {
	return func(ctx context.Context, s *stage, dice *rand.Rand) (string, error) {
		s.faults.Wait()
		s.acting.Lock()
		defer s.acting.Unlock()
		var snapshot string
		err := s.outage(ctx, func() (err error) {
			snapshot, err = s.SnapshotEtcd()
			return err
		})
		if err != nil {
			return "", err
		}
		// The run would take minutes to reach these revisions again.
		const lostRevisions = 5000
		if _, err := s.AdvanceEtcd(ctx, lostRevisions); err != nil {
			return "", err
		}
		for _, r := range s.rings {
			key := r.key
			err := testbed.Wait(ctx, func() error {
				_, err := onRing(editRing)(ctx, s, r, dice)
				r.key = key
				return err
			})
			if err != nil {
				return "", err
			}
		}
		sleep(ctx, between(dice, leaseDuration, 2*leaseDuration))
		return "etcd", s.outage(ctx, func() error {
			defer func() { s.restored.Store(new(time.Now())) }()
			s.restored.Store(new(time.Now().Add(time.Hour)))
			return s.RestoreEtcd(ctx, snapshot, bump)
		})
	}
}

// endedForRestore reports whether a process said that etcd was restored in its lifetime, and was right.
func (s *stage) endedForRestore(started time.Time, log string) bool {
	restored := s.restored.Load()
	return restored != nil && started.Before(*restored) && strings.Contains(log, "etcd has been restored")
}

// silenceMember keeps the Ring from being deleted meanwhile, because a member finds the fault by renewing its Lease.
func silenceMember(ctx context.Context, s *stage, of *ring, dice *rand.Rand) (string, error) {
	r := pick(dice, of.members)
	if p := r.current.Load(); p == nil || !hasJoined(p.Process) || !of.busy.TryLock() {
		return "", errNoTarget
	}
	return s.silence(ctx, r, of.busy.Unlock)
}

func silenceLeader(ctx context.Context, s *stage, dice *rand.Rand) (string, error) {
	leaders := theLeader(ctx, s, dice)
	if len(leaders) == 0 {
		return "", errNoTarget
	}
	return s.silence(ctx, leaders[0], func() {})
}

// silence is the death of an API server's machine, while new connections work. It lasts until the process has given
// up its connections, and then calls done. No signal strikes the process meanwhile.
func (s *stage) silence(ctx context.Context, r *replica, done func()) (string, error) {
	p := r.claim()
	if p == nil {
		done()
		return "", errNoTarget
	}
	since, silenced := time.Now(), r.link.front.Silence()
	if silenced == 0 {
		p.doomed.Unlock()
		done()
		return "", errNoTarget
	}
	s.faults.Go(func() {
		defer done()
		defer p.doomed.Unlock()
		// The checker judges how long it took, even if the wait gives up.
		_ = testbed.Wait(ctx, func() error {
			if r.link.front.Silent() > 0 {
				return errors.New("a dead connection is open")
			}
			return nil
		})
		s.history.Add(history.Record{Type: history.Silenced, Process: p.name, Since: since})
	})
	return p.name, nil
}

// lagBehind has the API server at the end of a member's connections stop hearing from etcd about the Ring's roots.
// That lasts for as long as the connections do, and counts once something has been withheld.
func lagBehind(ctx context.Context, s *stage, of *ring, dice *rand.Rand) (string, error) {
	r := pick(dice, of.members)
	p := r.current.Load()
	if p == nil || !hasJoined(p.Process) {
		return "", errNoTarget
	}
	before := r.link.withheld.Load()
	r.link.lagBehind(strings.ToLower(of.root.Kind) + "s")
	s.history.Add(history.Record{Type: history.Lagged, Name: of.name})
	for began := time.Now(); r.link.withheld.Load() == before; {
		if time.Since(began) > 2*leaseDuration || !sleep(ctx, 10*time.Millisecond) {
			return "", errNoTarget
		}
	}
	s.faults.Go(func() { sleep(ctx, leaseDuration) }) // The users make more edits that it does not see.
	return p.name, nil
}

// failBackend lasts for longer than one member could fail alone and keep its share. Other faults go on meanwhile.
func failBackend(ctx context.Context, s *stage, of *ring, _ *rand.Rand) (string, error) {
	path := filepath.Join(s.dir, history.BackendDown)
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return "", errNoTarget
	} else if err != nil {
		return "", err
	}
	s.faults.Go(func() {
		sleep(ctx, time.Minute)
		if err := os.Remove(path); err != nil {
			s.t.Error(err)
		}
	})
	return "the members of " + of.name, file.Close()
}
