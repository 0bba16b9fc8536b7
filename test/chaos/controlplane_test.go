//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

// restartable is etcd or the API server, as envtest runs it.
type restartable interface {
	Start() error
	Stop() error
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

// restart returns once the control plane serves again. Faults that have begun go on meanwhile.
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
	// The API server has a connection to etcd for each resource, and they reconnect at different times.
	const reconnection = 5 * time.Second
	s.history.Add(history.Record{Type: history.Outage, Since: since, At: time.Now().Add(reconnection)})
	return err
}
