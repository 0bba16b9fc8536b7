//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/testbed"
	"github.com/signet-k8s/signet/test/chaos/history"
)

// restartable is etcd or the API server, as envtest runs it.
type restartable interface {
	Start() error
	Stop() error
}

// keepControlPlaneState makes restarts possible. envtest keeps the ports, but on Stop it deletes any
// folder that it made itself: etcd's data, and the API server's keys. So they move to folders of ours.
func keepControlPlaneState(c *testbed.Cluster) error {
	apiServer, etcd := c.Env.ControlPlane.GetAPIServer(), c.Env.ControlPlane.Etcd
	keys, data := filepath.Join(c.Dir, "apiserver"), filepath.Join(c.Dir, "etcd")
	for _, step := range []func() error{
		func() error { return os.CopyFS(keys, os.DirFS(apiServer.CertDir)) },
		apiServer.Stop,
		func() error { return os.Rename(etcd.DataDir, data) },
		etcd.Stop,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	apiServer.CertDir, etcd.DataDir = keys, data
	// The API server would wait a minute for a response that a cut link is not reading.
	apiServer.StopTimeout = 3 * time.Second
	if err := etcd.Start(); err != nil {
		return err
	}
	return apiServer.Start()
}

// stop sends SIGTERM. At its timeout envtest kills the process and reports an error, so the second
// call is the one that tells whether it has gone.
func stop(part restartable) error {
	if part.Stop() == nil {
		return nil
	}
	time.Sleep(time.Second / 2)
	return part.Stop()
}

// restart returns once the control plane serves again. Other faults run their course meanwhile.
func (s *stage) restart(ctx context.Context, part restartable) error {
	since := time.Now()
	if err := stop(part); err != nil {
		return fmt.Errorf("stopping: %w", err)
	}
	if err := part.Start(); err != nil {
		return fmt.Errorf("starting: %w", err)
	}
	err := testbed.Wait(ctx, func() error {
		probe := &corev1.ServiceAccount{}
		probe.Namespace, probe.GenerateName = testbed.Namespace, "probe-"
		return s.Client.Create(ctx, probe, client.DryRunAll)
	})
	// The API server has a connection to etcd for each resource, and each comes back in its own time.
	const stragglers = 5 * time.Second
	s.history.Add(history.Record{Type: history.Outage, Since: since, At: time.Now().Add(stragglers)})
	return err
}
