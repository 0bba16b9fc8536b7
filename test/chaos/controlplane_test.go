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

func (s *stage) restart(ctx context.Context, part testbed.Restartable) error {
	return s.outage(ctx, func() error {
		if err := testbed.Halt(part); err != nil {
			return fmt.Errorf("stopping: %w", err)
		}
		return part.Start()
	})
}

// outage returns once the control plane serves again after some work on it. Faults that have begun go on meanwhile.
func (s *stage) outage(ctx context.Context, work func() error) error {
	since := time.Now()
	if err := work(); err != nil {
		return err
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
