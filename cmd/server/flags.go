package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/reconcile/backfill"
)

const adaptiveRate = "auto"

type options struct {
	kubeconfig, namespace string

	webhookAddress  string
	webhookCertPath string
	webhookURL      string
	webhookService  string
	webhookClientCA string

	metricsAddress, metricsCertPath string
	metricsSecure                   bool
	probeAddress, pprofAddress      string

	leaderElect   bool
	leaseDuration time.Duration
	// backfillRate is a number, or adaptiveRate.
	backfillRate   string
	relistInterval time.Duration

	logFormat   string
	verbosity   int
	showVersion bool
}

func parseFlags(args []string, output io.Writer) (*options, error) {
	o := &options{}
	flags := flag.NewFlagSet("server", flag.ContinueOnError)
	flags.SetOutput(output)
	flags.StringVar(&o.kubeconfig, "kubeconfig", "",
		"Path to a kubeconfig. The default is $KUBECONFIG, ~/.kube/config or the Pod's ServiceAccount.")
	flags.StringVar(&o.namespace, "namespace", "",
		"The server's namespace. It holds the server's Leases and Service, and is never in a Ring's scope. The default "+
			"is the Pod's, or else signet-system.")

	flags.StringVar(&o.webhookAddress, "webhook-bind-address", ":9443", "Where the webhook listens.")
	flags.StringVar(&o.webhookCertPath, "webhook-cert-path", "/etc/signet/certs",
		"A folder with tls.crt, tls.key and ca.crt. Changes are picked up.")
	flags.StringVar(&o.webhookURL, "webhook-url", "",
		"A base URL at which the API server reaches the webhook, in place of the Service.")
	flags.StringVar(&o.webhookService, "webhook-service-name", "signet-webhook",
		"The Service, on port 443, through which the API server reaches the webhook.")
	flags.StringVar(&o.webhookClientCA, "webhook-client-ca-file", "",
		"If set, callers of the webhook must show a client certificate signed by a CA in this file.")

	flags.StringVar(&o.metricsAddress, "metrics-bind-address", "0", "Where /metrics is served; 0 is off.")
	flags.BoolVar(&o.metricsSecure, "metrics-secure", true,
		"Serve metrics over HTTPS, to callers that the API server authorizes.")
	flags.StringVar(&o.metricsCertPath, "metrics-cert-path", "",
		"A folder with tls.crt and tls.key for metrics. The default is the webhook's certificate.")
	flags.StringVar(&o.probeAddress, "health-probe-bind-address", ":8081",
		"Where /healthz and /readyz are served; 0 is off.")
	flags.StringVar(&o.pprofAddress, "pprof-bind-address", "0",
		"Where profiles are served, without authentication; 0 is off.")

	flags.BoolVar(&o.leaderElect, "leader-elect", true, "Elect a leader. Turn it off only with a single replica.")
	flags.DurationVar(&o.leaseDuration, "lease-duration", 15*time.Second,
		"How long a dead replica keeps its leadership and its share of Builtin rings: 1s to 300s, in whole seconds.")
	flags.StringVar(&o.backfillRate, "backfill-rate", adaptiveRate,
		"The most objects a second that the backfill patches for each Ring; 0 is no limit. With auto, the rate follows "+
			"the API server's speed, but Named rings keep to 200.")
	flags.DurationVar(&o.relistInterval, "relist-interval", 10*time.Minute,
		"The time between sweeps over a Ring's objects, which back up the watches.")

	flags.StringVar(&o.logFormat, "log-format", "json", "json or text.")
	flags.IntVar(&o.verbosity, "v", 0, "Log verbosity; 1 adds a line for each object that needs attention.")
	flags.BoolVar(&o.showVersion, "version", false, "Print the version and exit.")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	o.namespace = cmp.Or(o.namespace, defaultNamespace())
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	return o, o.validate()
}

func (o *options) renewDeadline() time.Duration { return o.leaseDuration * 2 / 3 }
func (o *options) retryPeriod() time.Duration   { return max(o.leaseDuration/15, 200*time.Millisecond) }

// fixedRate returns the backfill's rate for the Rings whose pace does not adapt.
func (o *options) fixedRate() (float64, error) {
	if o.backfillRate == adaptiveRate {
		return backfill.UsualRate, nil
	}
	return strconv.ParseFloat(o.backfillRate, 64)
}

func defaultNamespace() string {
	inPod, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	return cmp.Or(strings.TrimSpace(string(inPod)), "signet-system")
}

func (o *options) validate() error {
	var errs []error
	require := func(ok bool, message string) {
		if !ok {
			errs = append(errs, errors.New(message))
		}
	}
	_, port, _ := net.SplitHostPort(o.webhookAddress) // After an error the port is empty, and is refused below.
	number, err := strconv.Atoi(port)
	require(err == nil && len(validation.IsValidPortNum(number)) == 0,
		fmt.Sprintf("--webhook-bind-address %q must be [host]:port, with a port from 1 to 65535", o.webhookAddress))
	base, err := url.Parse(o.webhookURL)
	require(o.webhookURL == "" ||
		(err == nil && base.Scheme == "https" && base.Host != "" && base.User == nil && base.RawQuery+base.Fragment == ""),
		"--webhook-url must be an https:// URL with no user, query or fragment")
	require(len(validation.IsDNS1123Label(o.namespace)) == 0, "--namespace must be a namespace's name")
	require(len(validation.IsDNS1123Label(o.webhookService)) == 0, "--webhook-service-name must be a Service's name")
	require(o.leaseDuration >= time.Second && o.leaseDuration <= v1alpha1.MaxLeaseDurationSeconds*time.Second &&
		o.leaseDuration%time.Second == 0,
		"--lease-duration must be a whole number of seconds from 1s to 300s")
	rate, err := o.fixedRate()
	require(err == nil && rate >= 0, "--backfill-rate must be auto, or a number that is not negative")
	require(o.relistInterval >= time.Second, "--relist-interval must be at least 1s")
	require(o.logFormat == "json" || o.logFormat == "text", "--log-format must be json or text")
	require(o.verbosity >= 0, "-v must not be negative")
	return errors.Join(errs...)
}
