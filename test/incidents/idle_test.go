package incidents

import (
	"strings"
	"testing"
	"time"

	"github.com/signet-k8s/signet/test/testbed"
)

const idleMinutes = 3

func TestAnIdleClusterRaisesNoAlarm(t *testing.T) {
	testbed.Long(t)
	s := newSite(t)
	servers, member := s.newGateway(s.APIServerAddress()), s.newGateway(s.APIServerAddress())
	programs := append(s.startServers(servers.route), s.startMember("a", member.route))
	s.createRing(libraryRing, 1)
	s.createRing(builtinRing, 2)
	s.stayIdle(programs, servers, member)
}

// A probe and its watch can then reach different API servers, and only the probe's is made to catch up with etcd.
func TestABalancerOfRequestsRaisesNoAlarm(t *testing.T) {
	testbed.Long(t)
	s := newSite(t)
	second, err := s.AddAPIServer(t.Context())
	testbed.Must(t, err)
	member := s.newGateway(s.APIServerAddress(), second)
	programs := []*container{s.startServer("server", direct), s.startMember("a", member.route)}
	s.createRing(libraryRing, 1)
	s.stayIdle(programs, member)
}

// stayIdle fails the test if, left alone, the Ring is written, a program complains or lists,
// or a connection is replaced.
func (s *site) stayIdle(programs []*container, gateways ...*gateway) {
	time.Sleep(10 * time.Second) // The last answers and conditions are written.
	version, connections, logged := s.ring(libraryRing).ResourceVersion, map[*gateway]int{}, map[*container]int{}
	for _, g := range gateways {
		g.reset()
		connections[g] = g.front.Accepted()
	}
	for _, c := range programs {
		logged[c] = len(c.log())
	}
	time.Sleep(idleMinutes * time.Minute)

	testbed.Equal(s.t, "the Ring's version", s.ring(libraryRing).ResourceVersion, version)
	for _, c := range programs {
		testbed.Equal(s.t, "the log of "+c.name, c.log()[logged[c]:], "")
	}
	for _, g := range gateways {
		testbed.Equal(s.t, "connections", g.front.Accepted(), connections[g])
		total := 0
		for sort, n := range g.requests() {
			total += n
			if strings.HasPrefix(sort, "list ") {
				s.t.Errorf("%s: %d times", sort, n)
			}
		}
		s.t.Logf("%d requests a minute; in %d minutes: %v", total/idleMinutes, idleMinutes, g.requests())
	}
}
