// Command controller stands for cert-manager's program of that name, which is in a module that Go cannot download. It
// runs the same controllers, unchanged, with the same defaults and election. It ignores the flags that it lacks, and
// serves no metrics.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cert-manager/cert-manager/pkg/controller"
	_ "github.com/cert-manager/cert-manager/pkg/controller/acmechallenges"
	_ "github.com/cert-manager/cert-manager/pkg/controller/acmeorders"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificate-shim/ingresses"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/acme"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/approver"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/ca"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/selfsigned"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/vault"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/venafi"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/issuing"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/keymanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/readiness"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/requestmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/revisionmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/trigger"
	_ "github.com/cert-manager/cert-manager/pkg/controller/clusterissuers"
	_ "github.com/cert-manager/cert-manager/pkg/controller/issuers"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/acme"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/ca"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/selfsigned"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/vault"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

type options struct {
	controller.ContextOptions
	controllers       []string
	workers           int
	elects            bool
	electionNamespace string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err := run(ctx, parseFlags())
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func parseFlags() (o options) {
	o.CertificateRequestMinimumBackoffDuration, o.CertificateRequestMaximumBackoffDuration = time.Hour, 32*time.Hour
	o.DNS01CheckRetryPeriod = 10 * time.Second
	pflag.StringVar(&o.Kubeconfig, "kubeconfig", "", "")
	pflag.StringVar(&o.Namespace, "namespace", "", "")
	pflag.StringVar(&o.ClusterResourceNamespace, "cluster-resource-namespace", "kube-system", "")
	pflag.StringVar(&o.HTTP01SolverImage, "acme-http01-solver-image", "", "")
	pflag.IntVar(&o.MaxConcurrentChallenges, "max-concurrent-challenges", 60, "")
	pflag.StringSliceVar(&o.controllers, "controllers", []string{"*"}, "")
	pflag.IntVar(&o.workers, "concurrent-workers", 5, "")
	pflag.BoolVar(&o.elects, "leader-elect", true, "")
	pflag.StringVar(&o.electionNamespace, "leader-election-namespace", "kube-system", "")
	pflag.CommandLine.ParseErrorsAllowlist.UnknownFlags = true
	pflag.Parse()
	return o
}

func (o options) enables(name string) bool {
	listed := slices.Contains(o.controllers, name) || slices.Contains(o.controllers, "*")
	return listed && !slices.Contains(o.controllers, "-"+name)
}

func run(ctx context.Context, o options) error {
	for _, name := range o.controllers {
		if name != "*" && controller.Known()[strings.TrimPrefix(name, "-")] == nil {
			return fmt.Errorf("there is no controller %s", name)
		}
	}
	factory, err := controller.NewContextFactory(ctx, o.ContextOptions)
	if err != nil {
		return err
	}
	shared, err := factory.Build("leader-election")
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	if o.elects {
		elected := make(chan struct{})
		group.Go(func() error { return elect(ctx, shared, o.electionNamespace, elected) })
		select {
		case <-elected:
		case <-ctx.Done():
			return group.Wait()
		}
	}
	for name, construct := range controller.Known() {
		if !o.enables(name) {
			continue
		}
		c, err := construct(factory)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		group.Go(func() error { return c.Run(o.workers, ctx) })
	}
	shared.SharedInformerFactory.Start(ctx.Done())
	shared.KubeSharedInformerFactory.Start(ctx.Done())
	shared.HTTP01ResourceMetadataInformersFactory.Start(ctx.Done())
	return group.Wait()
}

func elect(ctx context.Context, shared *controller.Context, namespace string, elected chan<- struct{}) error {
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: "cert-manager-controller"},
			Client:     shared.Client.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: rand.Text()},
		},
		LeaseDuration: time.Minute, RenewDeadline: 40 * time.Second, RetryPeriod: 15 * time.Second,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(elected) },
			OnStoppedLeading: func() {},
		},
	})
	if ctx.Err() == nil {
		return errors.New("the election was lost")
	}
	return nil
}
