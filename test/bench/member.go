//go:build bench

package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	_ "net/http/pprof" // For -profiles.
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/pkg/shard"
)

// memberState is what a member process reports.
type memberState struct {
	Lease      string
	Joined     time.Time
	Timeline   []holding
	Reconciles int64
	// BytesRead counts the bodies of lists and watches of the objects.
	BytesRead int64
	// Requests counts those for the objects, apart from watches.
	Requests int64
	LiveHeap uint64
}

// holding is the partitions that a member has worked on from some time.
type holding struct {
	Since      time.Time
	Partitions string
}

type memberProcess struct {
	reconciles, bytesRead, requests atomic.Int64

	mu    sync.Mutex
	state memberState
}

// runMember runs a controller of ConfigMaps that owns Secrets.
func runMember(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("member", flag.ContinueOnError)
	kubeconfig, address := flags.String("kubeconfig", "", ""), flags.String("listen", "", "")
	mode := flags.String("mode", "sharded",
		"sharded, unsharded, or empty: unsharded with a selector that matches nothing.")
	work := flags.Duration("work", 0, "If set, every reconcile takes this long and asks for another.")
	reads := flags.String("reads", "", "How a reconcile reads its Secret: not at all, or one of the keys of childReads.")
	if err := flags.Parse(args); err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return err
	}
	p := &memberProcess{}
	config.QPS, config.DisableCompression = -1, true // On loopback, compression only costs.
	config.Wrap(p.countReads)

	opts := ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}}
	if *mode == "empty" {
		opts.Cache = cache.Options{DefaultLabelSelector: labels.SelectorFromSet(labels.Set{"matches": "nothing"})}
	}
	mgr, err := ctrl.NewManager(config, opts)
	if err != nil {
		return err
	}
	host := mgr
	if *mode == "sharded" {
		member, err := shard.Join(mgr, shard.Options{Ring: ringName, LeaseDuration: leaseDuration})
		if err != nil {
			return err
		}
		host = member
		go p.follow(member)
	}
	read := childReads[*reads]
	if read.index != nil {
		if err := host.GetFieldIndexer().IndexField(ctx, &corev1.Secret{}, childIndex, read.index); err != nil {
			return err
		}
	}
	err = ctrl.NewControllerManagedBy(host).For(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 5}).
		Complete(shard.Guard(host, &corev1.ConfigMap{},
			reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
				time.Sleep(*work)
				p.reconciles.Add(1)
				root := &corev1.ConfigMap{}
				err := host.GetClient().Get(ctx, req.NamespacedName, root)
				if err == nil && read.do != nil {
					err = read.do(ctx, host.GetClient(), root)
				}
				return ctrl.Result{RequeueAfter: min(*work, time.Millisecond)}, err
			})))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		return err
	}
	http.Handle("/", p)
	go func() { _ = http.Serve(listener, nil) }() // Until the process ends.
	defer p.printState()
	return mgr.Start(ctx)
}

// lastWords begins the line that has the state of a member that has stopped.
const lastWords = "last state: "

func (p *memberProcess) printState() {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Printf("%s%s\n", lastWords, must(json.Marshal(p.state)))
}

func (p *memberProcess) follow(member *shard.Member) {
	last := member.Partitions()
	for now := range time.Tick(2 * time.Millisecond) {
		p.mu.Lock()
		if p.state.Joined.IsZero() && member.LeaseName() != "" {
			p.state.Lease, p.state.Joined = member.LeaseName(), now
		}
		if held := member.Partitions(); held != last {
			p.state.Timeline, last = append(p.state.Timeline, holding{time.Now(), held.String()}), held
		}
		p.mu.Unlock()
	}
}

func (p *memberProcess) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	p.mu.Lock()
	state := p.state
	p.mu.Unlock()
	state.Reconciles, state.BytesRead, state.Requests = p.reconciles.Load(), p.bytesRead.Load(), p.requests.Load()
	if request.URL.Path == "/heap" {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		state.LiveHeap = stats.HeapAlloc
	}
	_ = json.NewEncoder(w).Encode(state) // The reader reports a short answer.
}

func (p *memberProcess) countReads(next http.RoundTripper) http.RoundTripper {
	return promhttp.RoundTripperFunc(func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if path := request.URL.Path; err == nil &&
			(strings.Contains(path, "/configmaps") || strings.Contains(path, "/secrets")) {
			response.Body = countingBody{response.Body, &p.bytesRead}
			if !request.URL.Query().Has("watch") {
				p.requests.Add(1)
			}
		}
		return response, err
	})
}

type countingBody struct {
	io.ReadCloser
	total *atomic.Int64
}

func (b countingBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	b.total.Add(int64(n))
	return n, err
}
