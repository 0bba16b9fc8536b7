//go:build linux

package launcher

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/launcher/proxy"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/test/testbed"
)

// proxied is a Session with partition 0, over one ConfigMap in each of the partitions 0 to 2. The Ring is not applied,
// so the test sets the labels.
type proxied struct {
	scope
	*proxy.Session
	ringScope proxy.Scope
	config    *rest.Config
	objects   []*corev1.ConfigMap
}

func openSession(t *testing.T, opts proxy.Options) proxied {
	t.Parallel()
	p := proxied{scope: newScope(t)}
	for i := range 3 {
		obj := &corev1.ConfigMap{ObjectMeta: p.Meta(strconv.Itoa(i), v1alpha1.PartitionLabel(p.Name), strconv.Itoa(i))}
		p.Create(obj)
		p.objects = append(p.objects, obj)
	}
	opts.Config, opts.Mapper, opts.Filters = cluster.Config, p.Client.RESTMapper(), true
	shared, err := proxy.New(opts)
	testbed.Must(t, err)
	ring := &v1alpha1.Ring{
		ObjectMeta: metav1.ObjectMeta{Name: p.Name},
		Spec: v1alpha1.RingSpec{Partitions: 3, Resources: []v1alpha1.Resource{
			{Resource: "configmaps"}, {Resource: "secrets", Owners: []v1alpha1.Owner{{Resource: "configmaps"}}},
		}},
	}
	p.ringScope = proxy.ScopeOf(ring)
	p.Session, err = shared.Open(p.ringScope, v1alpha1.FirstPartitions(1))
	testbed.Must(t, err)
	t.Cleanup(p.Close)
	kubeconfig, err := p.Kubeconfig(p.Name)
	testbed.Must(t, err)
	p.config, err = clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	testbed.Must(t, err)
	return p
}

func unfenced(next http.RoundTripper) http.RoundTripper { return next }

func (p proxied) gain(partition int) {
	testbed.Must(p.t, p.Grow(p.t.Context(), only(partition)))
}

func only(partition int) (set v1alpha1.PartitionSet) {
	set.Insert(partition)
	return set
}

func (p proxied) edit(object int) {
	obj := p.objects[object]
	p.Patch(obj, `{"data":{"after":"`+obj.ResourceVersion+`"}}`)
}

// expect reads the next events but for bookmarks, and returns the version from which an informer would resume.
func (p proxied) expect(events watch.Interface, want ...string) (version string) {
	p.t.Helper()
	var got []string
	for len(got) < len(want) {
		event, ok := <-events.ResultChan()
		obj, err := meta.Accessor(event.Object)
		if !ok || err != nil {
			p.t.Fatalf("after %q, the watch ended with %v", got, event.Object)
		}
		version = obj.GetResourceVersion()
		if event.Type != watch.Bookmark || slices.Contains(want, "BOOKMARK ") {
			got = append(got, fmt.Sprint(event.Type, " ", obj.GetName()))
		}
	}
	testbed.Equal(p.t, "the events", strings.Join(got, ", "), strings.Join(want, ", "))
	return version
}

type watchFunc func(context.Context, metav1.ListOptions) (watch.Interface, error)

// inEachEncoding runs a test with each way in which a child may watch ConfigMaps.
func inEachEncoding(t *testing.T, opts proxy.Options, test func(*testing.T, proxied, watchFunc)) {
	typed := func(contentType string) func(proxied) watchFunc {
		return func(p proxied) watchFunc {
			p.config.ContentType = contentType
			return kubernetes.NewForConfigOrDie(p.config).CoreV1().ConfigMaps(p.Name).Watch
		}
	}
	for name, client := range map[string]func(proxied) watchFunc{
		"json": typed(runtime.ContentTypeJSON), "protobuf": typed(runtime.ContentTypeProtobuf),
		"metadata": func(p proxied) watchFunc {
			configMaps := corev1.SchemeGroupVersion.WithResource("configmaps")
			return metadata.NewForConfigOrDie(p.config).Resource(configMaps).Namespace(p.Name).Watch
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := openSession(t, opts)
			test(t, p, client(p))
		})
	}
}

// watchFrom begins with the existing objects if version is empty.
func (p proxied) watchFrom(open watchFunc, version string) watch.Interface {
	opts := metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(50))}
	if version == "" {
		opts.SendInitialEvents, opts.ResourceVersionMatch = new(true), metav1.ResourceVersionMatchNotOlderThan
	}
	events, err := open(p.t.Context(), opts)
	testbed.Must(p.t, err)
	p.t.Cleanup(events.Stop)
	return events
}

func TestAGainEntersARunningWatch(t *testing.T) {
	inEachEncoding(t, proxy.Options{Fence: unfenced}, func(t *testing.T, p proxied, open watchFunc) {
		events := p.watchFrom(open, "")
		position := p.expect(events, "ADDED 0", "BOOKMARK ")
		p.edit(1) // The last holder's write is in the read, and is not sent again.
		p.gain(1)
		testbed.Equal(t, "where an informer would resume", p.expect(events, "ADDED 1", "BOOKMARK "), position)
		p.edit(2)
		p.edit(0)
		p.edit(1)
		p.expect(events, "MODIFIED 0", "MODIFIED 1")

		// An object that is drained and moved away must not look deleted.
		for _, labels := range []string{`"%[1]s":"requested"`, `"%[1]s":"released"`, `"%[1]s":null,"%[2]s":"2"`} {
			labels = strings.NewReplacer("%[1]s", v1alpha1.DrainLabel(p.Name), "%[2]s", v1alpha1.PartitionLabel(p.Name)).
				Replace(labels)
			p.Patch(p.objects[1], `{"metadata":{"labels":{`+labels+`}}}`)
		}
		testbed.Must(t, p.Client.Delete(t.Context(), p.objects[0]))
		p.expect(events, "DELETED 0")
	})
}

func TestAGainBetweenAListAndItsWatchIsNotLost(t *testing.T) {
	p := openSession(t, proxy.Options{Fence: unfenced})
	configMaps := kubernetes.NewForConfigOrDie(p.config).CoreV1().ConfigMaps(p.Name)
	list, err := configMaps.List(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	testbed.Must(t, err)
	testbed.Equal(t, "the objects listed", len(list.Items), 1)
	p.gain(1)
	resume := func(version string) watch.Interface {
		events, err := configMaps.Watch(t.Context(), metav1.ListOptions{
			ResourceVersion: version, TimeoutSeconds: new(int64(50)),
		})
		testbed.Must(t, err)
		t.Cleanup(events.Stop)
		return events
	}
	events := resume(list.ResourceVersion)
	p.expect(events, "ADDED 1")
	p.edit(0)
	later := resume(p.expect(events, "MODIFIED 0"))
	p.edit(1)
	p.expect(later, "MODIFIED 1")
}

func TestWhatTheProxyLetsThrough(t *testing.T) {
	p := openSession(t, proxy.Options{Fence: inflight.NewTracker(0).Fence})
	configMaps := kubernetes.NewForConfigOrDie(p.config).CoreV1().ConfigMaps(p.Name)
	others, err := configMaps.Get(t.Context(), "2", metav1.GetOptions{})
	testbed.Must(t, err)
	_, err = configMaps.Update(t.Context(), others, metav1.UpdateOptions{})
	testbed.Must(t, testbed.Contains(fmt.Sprint(err), inflight.ErrFenced.Error()))

	p.config.BearerToken = "another container's guess"
	_, err = kubernetes.NewForConfigOrDie(p.config).CoreV1().ConfigMaps(p.Name).Get(t.Context(), "0", metav1.GetOptions{})
	testbed.Equal(t, "whether a wrong token is refused", apierrors.IsUnauthorized(err), true)
}

func TestCopiedStampsStayOutOfTemplatesAndSelectors(t *testing.T) {
	p := openSession(t, proxy.Options{Fence: unfenced})
	deployments := kubernetes.NewForConfigOrDie(p.config).AppsV1().Deployments(p.Name)
	copied := labels.Merge(p.objects[0].Labels, labels.Set{"app": "a"})
	sent := testbed.Deployment(p.Meta("a", "app", "a"))
	sent.Spec.Selector.MatchLabels, sent.Spec.Template.Labels = copied, copied
	created, err := deployments.Create(t.Context(), sent, metav1.CreateOptions{})
	testbed.Must(t, err)
	testbed.Equal(t, "the selector and the template's labels",
		fmt.Sprint(created.Spec.Selector.MatchLabels, created.Spec.Template.Labels), "map[app:a] map[app:a]")
	updated, err := deployments.Update(t.Context(), sent, metav1.UpdateOptions{})
	testbed.Must(t, err)
	testbed.Equal(t, "the generation after the same is sent again", updated.Generation, created.Generation)
	found, err := deployments.List(t.Context(), metav1.ListOptions{LabelSelector: copied.String()})
	testbed.Must(t, err)
	testbed.Equal(t, "the objects found by the copied labels", len(found.Items), 1)
}

// A client that takes no bookmarks resumes from the version of the last gained object, which is an old one.
func TestAWatchResumesAfterAGain(t *testing.T) {
	p := openSession(t, proxy.Options{Fence: unfenced})
	configMaps := kubernetes.NewForConfigOrDie(p.config).CoreV1().ConfigMaps(p.Name)
	open := func(version string, seconds int64) watch.Interface {
		events, err := configMaps.Watch(t.Context(), metav1.ListOptions{ResourceVersion: version, TimeoutSeconds: &seconds})
		testbed.Must(t, err)
		t.Cleanup(events.Stop)
		return events
	}
	list, err := configMaps.List(t.Context(), metav1.ListOptions{})
	testbed.Must(t, err)
	p.gain(1)
	first := open(list.ResourceVersion, 5)
	version := p.expect(first, "ADDED 1")
	for range first.ResultChan() {
		t.Error("the first watch had another event")
	}
	testbed.Must(t, p.Client.Delete(t.Context(), p.objects[1]))
	p.expect(open(version, 50), "DELETED 1")
	// The proxy does not know this client, which may have had the object too.
	p.expect(open(version, 50), "DELETED 1")
}
