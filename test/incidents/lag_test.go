package incidents

import (
	"testing"
	"time"

	"github.com/signet-k8s/signet/test/testbed"
)

// lagSite has a member whose balancer leads to an API server that reaches etcd, for ConfigMaps, through a proxy.
type lagSite struct {
	*site
	etcd, balancer *testbed.Proxy
	sick           string
	member         *container
}

func newLagSite(t *testing.T) *lagSite {
	testbed.Long(t)
	s := &lagSite{site: newSite(t)}
	s.etcd = s.newProxy(s.Env.ControlPlane.Etcd.URL.Host)
	var err error
	s.sick, err = s.AddAPIServer(t.Context(), "--etcd-servers-overrides=/configmaps#http://"+s.etcd.Address())
	testbed.Must(t, err)
	s.balancer = s.newProxy(s.sick)
	s.startServer("server", direct)
	s.member = s.startMember("a", through(s.balancer))
	s.createRing(libraryRing, 1)
	return s
}

func (s *lagSite) freeze() time.Time {
	silenced := s.etcd.Freeze()
	if silenced == 0 {
		s.t.Fatal("the API server has no connection through the proxy")
	}
	return time.Now()
}

func TestALaggingAPIServerIsLeftForAnother(t *testing.T) {
	s := newLagSite(t)
	before, connections := s.leases(libraryRing), s.balancer.Accepted()
	// The balancer keeps the sick server, whose other kinds are well, so each second connection goes there.
	s.balancer.SetBackends(s.sick, s.APIServerAddress())
	s.awaitWork(s.freeze())
	t.Logf("The member made %d new connections", s.balancer.Accepted()-connections)

	// Once it has found the healthy server, it must stay there.
	s.changeKeys(libraryRing)
	s.awaitWork(time.Now())
	connections = s.balancer.Accepted()
	time.Sleep(30 * time.Second)
	testbed.Equal(t, "connections", s.balancer.Accepted(), connections)
	testbed.Must(t, s.healthy(libraryRing, 1))
	testbed.Equal(t, "the Leases", s.leases(libraryRing), before)
	s.checkNoRestart(s.member)
}

func TestALaggingAPIServerIsReported(t *testing.T) {
	s := newLagSite(t)
	frozen := s.freeze()
	s.edit(libraryRing)
	s.await("The Ring reported it", frozen, func() error { return s.reports("configmaps") })
	// The report must last as long as the fault.
	for time.Since(frozen) < 2*time.Minute {
		testbed.Must(t, s.reports("configmaps", "behind etcd"))
		time.Sleep(time.Second)
	}
	if s.served(libraryRing) == nil {
		t.Fatal("the member saw the edits through a frozen API server")
	}

	s.etcd.Thaw()
	thawed := time.Now()
	s.awaitWork(thawed)
	s.await("The Ring was healthy", thawed, func() error { return s.healthy(libraryRing, 1) })
	s.checkNoRestart(s.member)
}
