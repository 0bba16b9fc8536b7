// Command signet-run shards a controller, with no change to its code.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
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

	code, output := 0, newLossyWriter(os.Stderr)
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
		code, err = run(context.Background(), opts, output)
	}
	if err != nil {
		fmt.Fprintln(output, "Error:", err)
		code = max(code, 1)
	}
	output.flush()
	os.Exit(code)
}

func run(ctx context.Context, opts *options, output io.Writer) (exitCode int, err error) {
	// Standard output is the child's alone.
	log := logr.FromSlogHandler(slog.NewJSONHandler(output, nil)).WithName("signet-run").
		WithValues("ring", opts.Member.Ring)
	ctrllog.SetLogger(log)
	klog.SetLogger(log)
	opts.Member.Log = log

	opts.Member.Config, opts.Namespace, err = opts.loadConfig()
	if err != nil {
		return 0, err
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
		server := &http.Server{Handler: probes(l), ReadHeaderTimeout: 10 * time.Second}
		defer server.Close()
		go func() { _ = server.Serve(listener) }() // If it ends early, the probes fail.
	}
	return l.Run(ctx)
}

func probes(l *launcher.Launcher) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", l.Metrics())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := l.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}
