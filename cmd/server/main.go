// Command server is Signet's webhook and its controllers.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/cmd/internal/version"
)

// gcPercent spends a little more CPU to lower the peak of memory during bursts of lists and patches.
const gcPercent = 50

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	opts, err := parseFlags(os.Args[1:], os.Stderr)
	switch {
	case errors.Is(err, flag.ErrHelp):
	case err != nil:
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(2)
	case opts.showVersion:
		fmt.Println(version.String())
	default:
		log := setUpLogging(opts, os.Stderr)
		if err := run(ctrl.SetupSignalHandler(), opts); err != nil {
			log.Error(err, "Stopped")
			os.Exit(1)
		}
	}
}

// setUpLogging sends every library's log to one place, in one format.
func setUpLogging(opts *options, output io.Writer) logr.Logger {
	level := &slog.HandlerOptions{Level: slog.Level(-opts.verbosity)}
	var handler slog.Handler = slog.NewJSONHandler(output, level)
	if opts.logFormat == "text" {
		handler = slog.NewTextHandler(output, level)
	}
	log := logr.FromSlogHandler(handler)
	slog.SetDefault(slog.New(handler))
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	return log
}
