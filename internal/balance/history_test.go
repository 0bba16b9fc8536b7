package balance_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/table"
)

// script is a Ring of 12 partitions whose members answer at once.
type script struct {
	t *testing.T
	balance.State
	// silent members do not renew.
	silent map[string]bool
	last   balance.Plan
}

func newScript(t *testing.T) *script {
	return &script{
		t: t, silent: map[string]bool{},
		State: balance.State{Now: time.Unix(0, 0), RingUID: "ring", Partitions: 12, Table: table.Table{Epoch: 1}},
	}
}

func (s *script) join(name, revision, pod string) { s.joinPool(name, revision, pod, "") }

func (s *script) joinPool(name, revision, pod, pool string) {
	s.Leases = append(s.Leases, balance.Lease{
		Name: name, UID: types.UID(name), Revision: revision, Pod: pod, Pool: pool, Duration: leaseDuration,
		Created: s.Now, Acquired: s.Now, UnchangedSince: s.Now, ServingChanged: s.Now,
	})
	s.plan()
}

func (s *script) lease(name string) *balance.Lease {
	return &s.Leases[slices.IndexFunc(s.Leases, func(l balance.Lease) bool { return l.Name == name })]
}

func (s *script) plan() {
	for range 3 {
		plan := balance.Next(s.State)
		s.Table, s.History, s.last = plan.Table, plan.History, plan
		for i, lease := range s.Leases {
			s.Leases[i].Answer.RingUID = s.RingUID
			s.Leases[i].Answer.Epoch = s.Table.Epoch
			s.Leases[i].Answer.Held = s.Table.RowOf(lease.UID).Partitions
		}
		for _, fenced := range plan.Fence {
			s.lease(fenced.Name).Ended = true
		}
	}
}

// after lets time pass, and then compares how many partitions each member has.
func (s *script) after(span time.Duration, want string) {
	s.t.Helper()
	s.Now = s.Now.Add(span)
	for i, lease := range s.Leases {
		if !s.silent[lease.Name] {
			s.Leases[i].UnchangedSince, s.Leases[i].Renewed = s.Now, s.Now
		}
	}
	s.plan()
	var got []string
	for _, row := range s.Table.Rows {
		got = append(got, fmt.Sprint(row.Name, "=", row.Partitions.Len()))
	}
	if strings.Join(got, " ") != want {
		s.t.Fatalf("got %v, want %s", got, want)
	}
}

func TestRevisionsAndPods(t *testing.T) {
	for name, story := range map[string]func(*script){
		"a member without a revision never waits": func(s *script) {
			s.join("a", "1", "")
			s.join("b", "", "")
			s.after(0, "a=6 b=6")
			s.join("c", "2", "")
			s.join("d", "", "")
			s.after(0, "a=6 b=3 c=0 d=3")
		},
		"a scale-up beside a waiting revision": func(s *script) {
			s.join("a", "1", "")
			s.join("b", "2", "")
			s.join("c", "1", "")
			s.after(0, "a=6 b=0 c=6")
		},
		"a lasting mix scales at once": func(s *script) {
			s.join("a", "1", "")
			s.join("b", "2", "")
			s.after(time.Minute-1, "a=12 b=0")
			s.after(1, "a=6 b=6")
			s.join("c", "2", "")
			s.after(0, "a=4 b=4 c=4")
		},
		"each departure gives a rollout another minute": func(s *script) {
			s.join("a", "1", "")
			s.join("b", "1", "")
			s.join("c", "2", "")
			s.after(50*time.Second, "a=6 b=6 c=0")
			s.lease("a").Ended = true
			s.after(0, "b=6 c=6")
			s.join("d", "2", "")
			s.after(50*time.Second, "b=6 c=6 d=0")
			s.after(10*time.Second, "b=4 c=4 d=4")
		},
		"one heir does not take all that many leave": func(s *script) {
			for _, name := range []string{"a", "b", "c", "d"} {
				s.join(name, "1", "")
			}
			s.join("e", "2", "")
			s.lease("a").Ended, s.lease("b").Ended, s.lease("c").Ended = true, true, true
			s.after(0, "d=6 e=6")
		},
		"an old member with a problem is inherited from": func(s *script) {
			s.join("a", "1", "")
			s.join("b", "1", "")
			s.join("c", "2", "")
			s.lease("a").NotServing = "x"
			s.after(10*time.Second, "a=0 b=6 c=6")
		},
		"a new member with a problem inherits nothing": func(s *script) {
			s.join("a", "1", "")
			s.join("b", "1", "")
			s.join("c", "2", "")
			s.lease("c").NotServing, s.lease("a").Ended = "x", true
			s.after(0, "b=12 c=0")
		},
		"a lost table is shared evenly": func(s *script) {
			s.join("a", "1", "")
			s.join("b", "2", "")
			s.Table, s.FirstEpoch = table.Table{}, 100
			s.after(0, "a=6 b=6")
		},
		"two live members of a Pod both get a share": func(s *script) {
			s.join("a", "", "p")
			s.join("b", "", "p")
			s.after(0, "a=12 b=0")
			s.after(time.Second, "a=6 b=6")
			s.History = balance.History{}
			s.after(0, "a=6 b=6")
		},
		"a renewal that was sent before the restart does not count": func(s *script) {
			s.join("a", "", "p")
			s.after(time.Second, "a=12")
			s.silent["a"], s.Now = true, s.Now.Add(time.Second)
			s.join("b", "", "p")
			s.lease("a").UnchangedSince = s.Now.Add(time.Second)
			s.after(time.Second, "a=12 b=0")
		},
		"a refused Lease holds nobody back": func(s *script) {
			s.Leases = []balance.Lease{{Name: "a", UID: "a", Pod: "p", Problem: "malformed"}}
			s.join("b", "", "p")
			s.after(0, "b=12")
		},
		"the wait grows, unless nobody else can serve, and is forgotten": func(s *script) {
			s.join("h", "", "healthy")
			for i, wait := range []time.Duration{0, 0, leaseDuration, 2 * leaseDuration, 4 * leaseDuration} {
				name := fmt.Sprint("p", i)
				s.join(name, "", "p")
				if wait > 0 {
					s.after(wait-1, "h=12 "+name+"=0")
				}
				s.after(1, "h=6 "+name+"=6")
				s.lease(name).Dead = true
				s.after(0, "h=12")
			}
			s.join("q", "", "p")
			s.lease("h").Ended = true
			s.after(0, "q=12")
			s.join("i", "", "healthy")
			s.lease("q").Dead = true
			s.after(0, "i=12")
			s.after(10*time.Minute, "i=12")
			s.join("r", "", "p")
			s.after(0, "i=6 r=6")
		},
		"leaving is no death": func(s *script) {
			s.join("h", "", "healthy")
			for _, name := range []string{"p", "q", "r", "s"} {
				s.join(name, "", "p")
				s.after(0, "h=6 "+name+"=6")
				s.lease(name).Ended = true
			}
		},
	} {
		t.Run(name, func(t *testing.T) { story(newScript(t)) })
	}
}
