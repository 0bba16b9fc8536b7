package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/internal/kube/request"
)

func loadConfig(kubeconfig string) (*rest.Config, error) {
	loader := clientcmd.NewDefaultClientConfigLoadingRules()
	loader.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loader, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	return config, nil
}

// awaitAPIServer returns once that answers, and keeps the liveness probe passing meanwhile. A server that exited
// instead would be held by the kubelet's back-off for up to five minutes after an outage.
func awaitAPIServer(ctx context.Context, config *rest.Config, probeAddress string) error {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	ask := func() error {
		err := client.RESTClient().Get().AbsPath("/api").Timeout(request.Timeout).Do(ctx).Error()
		if _, unreachable := errors.AsType[*net.OpError](err); unreachable || isTemporary(err) {
			return err
		}
		return nil // Any other error is reported by the request that meets it next.
	}
	if ask() == nil {
		return nil
	}
	if probeAddress != "0" && probeAddress != "" {
		listener, err := net.Listen("tcp", probeAddress)
		if err != nil {
			return fmt.Errorf("--health-probe-bind-address: %w", err)
		}
		defer listener.Close()
		probes := &http.Server{Handler: http.HandlerFunc(aliveButUnready), ReadHeaderTimeout: 10 * time.Second}
		defer probes.Close()
		go func() { _ = probes.Serve(listener) }() // If it ends early, the probes fail.
	}
	request.Retry(ctx, request.LogLasting(ctrl.Log, "Cannot reach the API server; retrying"), ask)
	return nil
}

func isTemporary(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.EOF) || apierrors.IsServiceUnavailable(err)
}

func aliveButUnready(w http.ResponseWriter, req *http.Request) {
	if req.URL.Path != "/healthz" {
		http.Error(w, "waiting for the API server", http.StatusServiceUnavailable)
	}
}
