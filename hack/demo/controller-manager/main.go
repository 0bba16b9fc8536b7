// Command controller-manager stands in for kube-controller-manager in the demo. It runs five of Kubernetes' own
// controllers, unchanged, and spares a first demo the time to compile all the others.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	// The flags are those of kube-controller-manager that the demo passes.
	kubeconfig := flag.String("kubeconfig", "", "The kubeconfig file.")
	names := flag.String("controllers", "", "The controllers to run, separated by commas.")
	elect := flag.Bool("leader-elect", true, "Run the controllers only while holding the Lease.")
	qps := flag.Float64("kube-api-qps", 20, "Requests per second to the API server.")
	burst := flag.Int("kube-api-burst", 30, "Requests in a burst.")
	flag.Int("secure-port", 0, "Ignored, because this program serves nothing.")
	flag.Parse()

	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return err
	}
	config.QPS, config.Burst = float32(*qps), *burst
	m, err := newManager(config)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if *elect {
		ctx, err = lead(ctx, m.client)
		if err != nil {
			return err
		}
	}
	for name := range strings.SplitSeq(*names, ",") {
		if err := m.start(ctx, name); err != nil {
			return fmt.Errorf("starting the controller %q: %w", name, err)
		}
	}
	m.startInformers(ctx)
	<-ctx.Done()
	if cause := context.Cause(ctx); errors.Is(cause, errLeaseLost) {
		return cause
	}
	return nil
}

var errLeaseLost = errors.New("lost the leader's Lease")

// lead waits for kube-controller-manager's Lease, and returns a context that ends when the Lease is lost.
func lead(ctx context.Context, client kubernetes.Interface) (context.Context, error) {
	lock, err := resourcelock.New(resourcelock.LeasesResourceLock, "kube-system", "kube-controller-manager",
		client.CoreV1(), client.CoordinationV1(), resourcelock.ResourceLockConfig{Identity: string(uuid.NewUUID())})
	if err != nil {
		return nil, err
	}
	term, end := context.WithCancelCause(ctx)
	elected := make(chan struct{})
	go leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(elected) },
			OnStoppedLeading: func() { end(errLeaseLost) },
		},
	})
	select {
	case <-elected:
		return term, nil
	case <-term.Done():
		return nil, context.Cause(term)
	}
}
