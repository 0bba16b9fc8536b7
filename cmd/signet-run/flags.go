package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/signet-k8s/signet/internal/launcher"
)

const usage = `Usage:
  signet-run --ring RING [flags] -- CONTROLLER [ARGUMENT...]
        Join a Ring, and run the controller on this replica's share. It reaches the API server through a proxy, by
        $KUBECONFIG or {kubeconfig}. If its arguments or environment have {selector}, it selects the share itself.
  signet-run install DIR
        Copy this program to DIR/signet-run, as an init container does.

Flags:
`

const onLossRestart, onLossForget = "restart", "forget"

type options struct {
	launcher.Options
	kubeconfig, accountDir string
	probeAddress           string
	installDir, onLoss     string
	showVersion            bool
}

func parseFlags(args []string, output io.Writer) (*options, error) {
	o := &options{}
	if len(args) > 0 && args[0] == "install" {
		if slices.Contains(args, "--help") || slices.Contains(args, "-h") {
			return parseFlags([]string{"--help"}, output)
		}
		if len(args) != 2 || args[1] == "" || strings.HasPrefix(args[1], "-") {
			return nil, errors.New("install takes one folder: signet-run install DIR")
		}
		o.installDir = args[1]
		return o, nil
	}
	flags := flag.NewFlagSet("signet-run", flag.ContinueOnError)
	flags.StringVar(&o.Member.Ring, "ring", "", "The Ring to join. Required. Its members.type must be Leases.")
	flags.StringVar(&o.Member.Name, "name", "",
		"The recognisable part of the member's name. The default is the host name.")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "",
		"Path to the kubeconfig. The default is $KUBECONFIG, ~/.kube/config or the Pod's ServiceAccount.")
	flags.StringVar(&o.accountDir, "service-account-dir", "",
		"The folder with the Pod's token, ca.crt and namespace, for the launcher to use in place of a kubeconfig. "+
			"Set it when --child-service-account-dir takes the usual folder.")
	flags.StringVar(&o.ServiceAccountDir, "child-service-account-dir", "",
		"A folder in which to write the proxy's token and certificate, for a child that knows only the in-cluster "+
			"configuration.")
	flags.StringVar(&o.ElectionLease, "child-election-lease", "",
		"The name of the child's leader-election Lease, or none. The default is the first Lease that the child reads. "+
			"With {selector}, that read counts only if its user agent says that it is for an election.")
	flags.StringVar(&o.probeAddress, "health-probe-bind-address", "0",
		"Where /healthz, /readyz and /metrics are served; 0 is off.")
	flags.StringVar(&o.MetricsURL, "child-metrics", "",
		"Where the child serves controller-runtime's metrics, as host:port or an http URL. They show the launcher when "+
			"the child is idle, what its load is, and whether it has hung.")
	flags.StringVar(&o.onLoss, "on-loss", onLossRestart,
		"How to take objects away from the child. With restart, it is restarted without them. With forget, it keeps "+
			"running and sees them as deleted, which needs --child-metrics.")

	flags.DurationVar(&o.Settle, "settle", 2*time.Second,
		"How long the share must stay the same before the child is started or restarted. Further changes extend the "+
			"wait to at most five times this.")
	flags.DurationVar(&o.IdleTimeout, "idle-timeout", 0,
		"The longest that a move waits for the child's reconciles to end. The default is the Ring's members.moveTimeout.")
	flags.DurationVar(&o.Pace, "pace", 0,
		"Hand partitions over a few at a time, within this long, so that the next holder's queue stays short. "+
			"It needs --on-loss=forget. The default is to hand them over at once.")
	flags.DurationVar(&o.StopTimeout, "stop-timeout", 30*time.Second,
		"How long the child has to exit after SIGTERM, before it gets SIGKILL.")
	flags.DurationVar(&o.Member.LeaseDuration, "lease-duration", 15*time.Second,
		"How long the member's Lease lasts, in whole seconds from 1s to 300s. The child is killed if the Lease cannot "+
			"be renewed for four fifths of this, so it must be longer than the API server's worst pause.")

	flags.StringVar(&o.Member.Pool, "pool", "",
		"The pool in the Ring's spec.placement that this member serves. The default is $SIGNET_POOL, or none.")
	flags.IntVar(&o.Member.Weight, "weight", 0,
		"The size of this member's share in proportion to the others', from 1 to 100. The default is $SIGNET_WEIGHT, or 1.")
	flags.StringVar(&o.Member.Revision, "revision", "",
		"A name for this version of the controller, by which Signet recognises a rolling update and moves each partition "+
			"once. The default is $SIGNET_REVISION, or the template hash in the Pod's name.")
	flags.BoolVar(&o.Member.DisableTerminationLog, "disable-termination-log", false,
		"Write nothing to the container's termination log, so that terminationMessagePolicy: FallbackToLogsOnError works. "+
			"A crash is then noticed only when the Lease runs out.")
	flags.BoolVar(&o.showVersion, "version", false, "Print the version and exit.")

	flags.SetOutput(io.Discard) // The caller prints the error.
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(output, usage)
		flags.SetOutput(output)
		flags.PrintDefaults()
	}
	if err != nil || o.showVersion {
		return o, err
	}
	flags.Visit(func(given *flag.Flag) { o.OwnIdleTimeout = o.OwnIdleTimeout || given.Name == "idle-timeout" })
	o.Command = flags.Args()
	return o, o.complete()
}

func (o *options) complete() error {
	if o.Member.Ring == "" {
		return errors.New("--ring is required; see --help")
	}
	if problems := validation.IsDNS1123Label(o.Member.Ring); len(problems) > 0 {
		return fmt.Errorf("--ring %q is not a Ring's name: %s", o.Member.Ring, problems[0])
	}
	if min(o.Settle, o.IdleTimeout, o.Pace, o.StopTimeout) < 0 {
		return errors.New("--settle, --idle-timeout, --pace and --stop-timeout must not be negative")
	}
	if given := o.MetricsURL; given != "" {
		if strings.HasPrefix(given, ":") {
			o.MetricsURL = "http://127.0.0.1" + given
		} else if !strings.Contains(given, "://") {
			o.MetricsURL = "http://" + given
		}
		address, err := url.Parse(o.MetricsURL)
		if err != nil || address.Scheme != "http" || address.Host == "" || (given != o.MetricsURL && address.Port() == "") {
			return fmt.Errorf("--child-metrics must be host:port or an http URL, not %q", given)
		}
		if address.Path == "" {
			o.MetricsURL = address.JoinPath("metrics").String()
		}
	}
	if err := o.Command.Check(); err != nil {
		return err
	}
	o.Forgets = o.onLoss == onLossForget
	switch {
	case !o.Forgets && o.onLoss != onLossRestart:
		return fmt.Errorf("--on-loss must be %s or %s, not %q", onLossRestart, onLossForget, o.onLoss)
	case !o.Forgets && o.Pace > 0:
		return errors.New("--pace needs --on-loss=forget, because each slice of a loss would restart the child")
	case o.Forgets && o.MetricsURL == "":
		return errors.New("--on-loss=forget needs --child-metrics, which show when the child has let go of an object")
	case o.Forgets && o.Command.TakesSelector():
		return errors.New("--on-loss=forget cannot change a {selector}: leave that out, and the proxy selects the share")
	default:
		return nil
	}
}
