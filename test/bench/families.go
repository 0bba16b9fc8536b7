//go:build bench

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	fewOwners, manyOwners = 40, 400
	// mostGrowth is what ten times the owners may cost. Work that is linear costs 10, and quadratic 100.
	mostGrowth      = 15
	singleDeletions = 20
	// quietPeriod is longer than the server waits before it writes a new object's condition.
	quietPeriod = 6 * time.Second
)

const familiesManifest = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bench, labels: {signet.dev/aggregate-to-server: "true"}}
rules:
- {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [apps], resources: [deployments/status], verbs: [patch]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, patch, delete]}
---
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata: {name: bench}
spec:
  namespaceSelector: {matchLabels: {bench: ring}}
  members: {type: Builtin}
  resources:
  - {group: apps, resource: deployments, keyExpression: "object.metadata.labels['key']", finalizer: {timeout: 10m}}
  - resource: configmaps
    owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}]`

// The key of an owner is its name after one of these prefixes.
const (
	createdKey    = "created-"
	relabelledKey = "relabelled-"
	editedKey     = "edited-" + relabelledKey
)

const keyExpressionPatch = `[{"op": "replace", "path": "/spec/resources/0/keyExpression", "value": "'edited-' + ` +
	`object.metadata.labels['key']"}]`

// cost is what one operation on all the owners of a namespace takes.
type cost struct{ seconds, requests, bytes float64 }

// costs are those of the operations in operationNames.
type costs [3]cost

var operationNames = [...]string{
	"Deleting %d owners", "Changing the key label of %d owners", "Changing the keys of %d owners in the Ring",
}

// families compares the cost of many owners in one namespace with that of few. The sizes take turns,
// because an edit of the Ring moves the owners of every namespace.
func (b *bench) families() {
	relay := b.startRelay()
	defer relay.Close()
	s := must(b.StartServer(b.ctx, "--kubeconfig="+relay.kubeconfig, "--relist-interval=1h"))
	defer s.Kill() // The relay cannot close while the server has watches open.

	// The small size is over in about a second, so one disturbed round would decide the ratio.
	var few [3]costs
	for round := range few {
		few[round], _ = b.measureFamilies(relay, fmt.Sprint("few-", round), fewOwners, 0)
	}
	many, slowest := b.measureFamilies(relay, "many", manyOwners, singleDeletions)

	for i, name := range operationNames {
		compare := func(name string, of func(cost) float64, format func(float64) string) {
			var rounds []float64
			for _, round := range few {
				rounds = append(rounds, of(round[i]))
			}
			slices.Sort(rounds)
			measured, median := of(many[i]), rounds[len(rounds)/2]
			b.add(row{name, format(measured), fmt.Sprintf("%s, a tenth of the owners", format(median)),
				times(measured / median), fmt.Sprint("at most ", mostGrowth), measured <= mostGrowth*median})
		}
		compare(fmt.Sprintf(name, manyOwners), func(c cost) float64 { return c.seconds }, func(n float64) string {
			return fmt.Sprintf("%.3g s", n)
		})
		compare("The server's requests for it", func(c cost) float64 { return c.requests }, func(n float64) string {
			return fmt.Sprintf("%.0f", n)
		})
		compare("The server's bytes read for it", func(c cost) float64 { return c.bytes }, mebibytes)
	}
	for i, how := range []string{"its key label", "the Ring's keys"} {
		each := many[i+1].requests / manyOwners
		b.add(row{
			name: "Requests to move a family of three, after a change of " + how, measured: fmt.Sprintf("%.1f", each),
			target: "at most 20", met: each <= 20,
		})
	}
	b.add(row{
		name:     fmt.Sprintf("Deleting one of %d owners, slowest of %d", manyOwners, singleDeletions),
		measured: seconds(slowest), target: "within 1 s", met: slowest <= time.Second,
	})
	peak := peakResident(s.PID())
	b.add(row{
		name: "Server's peak resident memory, Builtin ring", measured: mebibytes(peak), target: "under 80 MiB",
		met: peak < 80*mebibyte,
	})
}

// measureFamilies fills a new namespace, and leaves it empty. It also returns the slowest of that
// many single deletions.
func (b *bench) measureFamilies(relay *relay, name string, count, singles int) (c costs, slowest time.Duration) {
	must(b.Kubectl(b.ctx, familiesManifest, "apply", "-f-"))
	b.awaitCondition(v1alpha1.ConditionReady)
	b.awaitCondition(v1alpha1.ConditionBackfilled)
	b.createNamespace(name, "ring")
	ctx, cancel := context.WithTimeout(b.ctx, 30*time.Minute)
	defer cancel()
	ns := b.watchNamespace(ctx, name)

	owners := make([]string, count)
	for i := range owners {
		owners[i] = fmt.Sprint("owner-", i)
	}
	// An unowned object has no partition, so a search for unstamped dependents has to read it.
	inParallel(count, func(i int) error {
		return b.Client.Create(ctx, configMap(metav1.ObjectMeta{Namespace: name, Name: fmt.Sprint("unowned-", i)}, 1024))
	})
	ns.create(ctx, owners)
	b.awaitRest(relay)
	if singles > 0 {
		for i := range singles {
			slowest = max(slowest, testbed.Timed(func() { ns.delete(ctx, owners[i:i+1]) }))
		}
		ns.create(ctx, owners[:singles])
		b.awaitRest(relay)
	}

	c[1] = b.costOf(relay, func() {
		for _, owner := range owners {
			patch := fmt.Appendf(nil, `{"metadata":{"labels":{"key":%q}}}`, relabelledKey+owner)
			check(b.Client.Patch(ctx, ns.owner(owner), client.RawPatch(types.MergePatchType, patch)))
		}
		ns.await(ctx, owners, placedBy(relabelledKey))
	})
	ring := b.ring()
	c[2] = b.costOf(relay, func() {
		check(b.Client.Patch(ctx, ring, client.RawPatch(types.JSONPatchType, []byte(keyExpressionPatch))))
		ns.await(ctx, owners, placedBy(editedKey))
	})
	c[0] = b.costOf(relay, func() { ns.delete(ctx, owners) })
	check(b.Client.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(name)))

	for i, operation := range operationNames {
		progress(fmt.Sprintf(operation+": %.3g s, %.0f requests, %s\n", count, c[i].seconds, c[i].requests,
			mebibytes(c[i].bytes)))
	}
	return c, slowest
}

// costOf times an operation. The traffic is counted until the server is at rest again, so that the
// conditions and Events that follow are charged to this operation and not to the next.
func (b *bench) costOf(relay *relay, operation func()) cost {
	requests, bytes := relay.requests.Load(), relay.bytes.Load()
	took := testbed.Timed(operation)
	b.awaitRest(relay)
	return cost{took.Seconds(), float64(relay.requests.Load() - requests), float64(relay.bytes.Load() - bytes)}
}

// awaitRest waits until the server has sent no request for the quiet period.
func (b *bench) awaitRest(relay *relay) {
	last, since := relay.requests.Load(), time.Now()
	b.await(100*time.Millisecond, func() bool {
		if requests := relay.requests.Load(); requests != last {
			last, since = requests, time.Now()
		}
		return time.Since(since) >= quietPeriod
	})
}

// relay stands between the server and the API server, and counts all traffic but that of Leases and
// probes, which grows with time and not with work.
type relay struct {
	*httptest.Server
	// kubeconfig has the server's credentials and the relay's address.
	kubeconfig      string
	requests, bytes atomic.Int64
}

func (b *bench) startRelay() *relay {
	upstream := rest.AnonymousClientConfig(b.Config) // The server's token is passed on.
	upstream.DisableCompression = true
	r, target := &relay{}, must(url.Parse(b.Config.Host))
	r.Server = httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: must(rest.TransportFor(upstream)),
		Rewrite: func(request *httputil.ProxyRequest) {
			request.SetURL(target)
			// The API server compresses only large responses, which would hide the growth of a list.
			request.Out.Header.Del("Accept-Encoding")
		},
		ModifyResponse: func(response *http.Response) error {
			if !strings.HasPrefix(response.Request.URL.Path, "/apis/coordination.k8s.io/") &&
				!response.Request.URL.Query().Has("dryRun") {
				r.requests.Add(1)
				response.Body = countingBody{response.Body, &r.bytes}
			}
			return nil
		},
		ErrorLog: log.New(io.Discard, "", 0), // It would log every watch that the server cancels.
	})
	r.EnableHTTP2 = true
	r.StartTLS()

	config := must(b.ServiceAccount(b.ctx, testbed.Namespace, "signet-server"))
	config.Host, config.ServerName, config.CAData = r.URL, "", must(cert.EncodeCertificates(r.Certificate()))
	r.kubeconfig = must(b.WriteKubeconfig(config))
	return r
}

// placement is where an object is. The zero value stands for an object that does not exist.
type placement struct {
	exists           bool
	partition, drain string
}

func placedBy(keyPrefix string) func(owner string) placement {
	return func(owner string) placement {
		return placement{
			exists: true, partition: strconv.Itoa(v1alpha1.PartitionOf(keyPrefix+owner, v1alpha1.DefaultPartitions)),
		}
	}
}

type placementEvent struct {
	name string
	placement
}

// watchedNamespace follows its objects by watches. Polling lists would load the API server with the
// square of the number of owners.
type watchedNamespace struct {
	name   string
	client client.Client
	events chan placementEvent
	// seen is by name alone, because no two objects share one.
	seen map[string]placement
}

func (b *bench) watchNamespace(ctx context.Context, name string) *watchedNamespace {
	ns := &watchedNamespace{name, b.Client, make(chan placementEvent), map[string]placement{}}
	send := func(obj any, exists bool) {
		event := placementEvent{name: must(cache.DeletionHandlingObjectToName(obj)).Name}
		if exists {
			labels := obj.(metav1.Object).GetLabels()
			event.placement = placement{true, labels[v1alpha1.PartitionLabel(ringName)], labels[v1alpha1.DrainLabel(ringName)]}
		}
		select {
		case ns.events <- event:
		case <-ctx.Done():
		}
	}
	informers := metadatainformer.NewFilteredSharedInformerFactory(must(metadata.NewForConfig(b.Config)), 0, name, nil)
	for _, resource := range []schema.GroupVersionResource{
		appsv1.SchemeGroupVersion.WithResource("deployments"), corev1.SchemeGroupVersion.WithResource("configmaps"),
	} {
		must(informers.ForResource(resource).Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(obj any) { send(obj, true) },
			UpdateFunc: func(_, obj any) { send(obj, true) },
			DeleteFunc: func(obj any) { send(obj, false) },
		}))
	}
	informers.Start(ctx.Done())
	informers.WaitForCacheSync(ctx.Done())
	return ns
}

func dependentsOf(owner string) []string { return []string{owner + "-settings", owner + "-scripts"} }

func (ns *watchedNamespace) owner(name string) *appsv1.Deployment {
	return testbed.Deployment(metav1.ObjectMeta{
		Namespace: ns.name, Name: name, Labels: map[string]string{"key": createdKey + name},
	})
}

// create makes the owners and their dependents, and waits for their stamps.
func (ns *watchedNamespace) create(ctx context.Context, owners []string) {
	inParallel(len(owners), func(i int) error {
		err := ns.client.Create(ctx, ns.owner(owners[i]))
		for _, name := range dependentsOf(owners[i]) {
			m := metav1.ObjectMeta{Namespace: ns.name, Name: name, Labels: map[string]string{"app": owners[i]}}
			err = cmp.Or(err, ns.client.Create(ctx, configMap(m, 1024)))
		}
		return err
	})
	ns.await(ctx, owners, placedBy(createdKey))
}

// delete sends one request after another, as kubectl does, and then waits for the families to go.
func (ns *watchedNamespace) delete(ctx context.Context, owners []string) {
	for _, owner := range owners {
		check(ns.client.Delete(ctx, ns.owner(owner), client.PropagationPolicy(metav1.DeletePropagationBackground)))
	}
	ns.await(ctx, owners, func(string) placement { return placement{} })
}

// await waits until each of the owners, and its dependents, have the placement that is wanted for it.
func (ns *watchedNamespace) await(ctx context.Context, owners []string, wanted func(owner string) placement) {
	want := map[string]placement{}
	for _, owner := range owners {
		for _, name := range append(dependentsOf(owner), owner) {
			want[name] = wanted(owner)
		}
	}
	pending := maps.Clone(want)
	maps.DeleteFunc(pending, func(name string, p placement) bool { return ns.seen[name] == p })
	for len(pending) > 0 {
		select {
		case event := <-ns.events:
			ns.seen[event.name] = event.placement
			if p, awaited := want[event.name]; awaited && p != event.placement {
				pending[event.name] = p
			} else {
				delete(pending, event.name)
			}
		case <-ctx.Done():
			check(fmt.Errorf("waiting for %d objects in namespace %s: %w", len(pending), ns.name, ctx.Err()))
		}
	}
}
