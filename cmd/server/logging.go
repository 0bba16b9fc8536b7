package main

import (
	"io"
	"log/slog"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
)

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
