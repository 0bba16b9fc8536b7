// Command client-go is a sharded controller on client-go's informers and work queue. For each
// ServiceAccount it keeps a ConfigMap with the account's user name. Run as many as you like.
// On the cluster of make up:
//
//	kubectl apply -f examples/client-go/rbac.yaml -f examples/client-go/ring.yaml
//	go run ./examples/client-go &
//	kubectl label namespace default example.com/accounts=true
//	kubectl create serviceaccount robot
//	kubectl wait --for=create configmap/robot --timeout=5m
//	kubectl signet status accounts
package main

import (
	"context"
	"flag"
	"os"
	"os/signal"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/signet-k8s/signet/pkg/shard"
)

func main() {
	if err := run(); err != nil {
		klog.ErrorS(err, "Stopped")
		os.Exit(1)
	}
}

func run() error {
	loader := clientcmd.NewDefaultClientConfigLoadingRules()
	flag.StringVar(&loader.ExplicitPath, "kubeconfig", "",
		"The path of a kubeconfig. The default is kubectl's, or else the Pod's credentials.")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loader, nil).ClientConfig()
	if err != nil {
		return err
	}
	config.QPS = -1 // The API server's Priority and Fairness sets the pace.

	member, err := shard.NewForConfig(config, shard.Options{Ring: "accounts"})
	if err != nil {
		return err
	}
	clientset, err := kubernetes.NewForConfig(member.GetConfig())
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactory(clientset, 10*time.Minute)
	if err := shard.UseInformers(member, factory, &corev1.ServiceAccount{}, &corev1.ConfigMap{}); err != nil {
		return err
	}
	c, err := newController(clientset, factory)
	if err != nil {
		return err
	}
	c.syncHandler = shard.GuardSync(member, &corev1.ServiceAccount{}, c.queue.AddAfter, c.syncHandler)
	factory.Start(ctx.Done())
	return member.Run(ctx, c.run)
}
