// Command server is Signet's webhook and its controllers.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime/debug"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/internal/version"
)

// gcPercent trades a little CPU for a lower peak of memory, which bursts of lists and patches set.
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
