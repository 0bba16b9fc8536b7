// Command signet-run shards a controller that takes a label selector, with no change to its code.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/signet-k8s/signet/cmd/internal/version"
	"github.com/signet-k8s/signet/internal/launcher"
)

func main() {
	// GOGC, GOMEMLIMIT and GOMAXPROCS in the environment are meant for the child, which may be a hundred times larger.
	debug.SetGCPercent(25)
	debug.SetMemoryLimit(64 << 20)
	runtime.GOMAXPROCS(2)

	code := 0
	opts, err := parseFlags(os.Args[1:], os.Stderr)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return
	case err != nil:
		code = 2
	case opts.showVersion:
		fmt.Println(version.String())
	case opts.installDir != "":
		err = install(opts.installDir)
	default:
		code, err = run(context.Background(), opts)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		code = max(code, 1)
	}
	os.Exit(code)
}

func run(ctx context.Context, opts *options) (exitCode int, err error) {
	// Standard output is the child's alone.
	log := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, nil)).WithName("signet-run").
		WithValues("ring", opts.Member.Ring)
	ctrllog.SetLogger(log)
	klog.SetLogger(log)
	opts.Member.Log = log

	// Otherwise the child would work on another cluster than the one whose Ring it is in.
	if opts.kubeconfig != "" {
		if err := os.Setenv(clientcmd.RecommendedConfigPathEnvVar, opts.kubeconfig); err != nil {
			return 0, err
		}
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = opts.kubeconfig
	opts.Member.Config, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return 0, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	opts.Member.Config.QPS = -1 // Drains are answered one at a time, which is limit enough.
	l, err := launcher.New(opts.Options)
	if err != nil {
		return 0, err
	}
	if opts.probeAddress != "0" {
		listener, err := net.Listen("tcp", opts.probeAddress)
		if err != nil {
			return 0, fmt.Errorf("--health-probe-bind-address: %w", err)
		}
		server := &http.Server{Handler: probes(l.Ready), ReadHeaderTimeout: 10 * time.Second}
		defer server.Close()
		go func() { _ = server.Serve(listener) }() // If it ends early, the probes fail.
	}
	return l.Run(ctx)
}

func probes(ready func() error) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}
