//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/chaos/checker"
	"github.com/signet-k8s/signet/test/chaos/history"
)

// journal collects what the members in a namespace print, and what the kubelet reports of them. It follows each
// container's log from its start, because the log goes with the Pod.
type journal struct {
	t *testing.T

	mu      sync.Mutex
	records []history.Record
	// containers are by ID.
	containers map[string]*container
}

// container is one life of a Pod's container.
type container struct {
	pod string
	// last is its last record. It is complete once the log has ended.
	last     history.Record
	complete bool
	// ended is the kubelet's report, which the test saw at reported.
	ended    *corev1.ContainerStateTerminated
	reported time.Time
}

func startJournal(t *testing.T, namespace string) *journal {
	j := &journal{t: t, containers: map[string]*container{}}
	var reading sync.WaitGroup
	t.Cleanup(reading.Wait)
	follow(t, &corev1.Pod{}, &corev1.PodList{}, client.InNamespace(namespace), func(pod *corev1.Pod) {
		j.mu.Lock()
		defer j.mu.Unlock()
		for _, status := range pod.Status.ContainerStatuses {
			if id := status.ContainerID; status.State.Running != nil && j.containers[id] == nil {
				c := &container{pod: pod.Name}
				j.containers[id] = c
				reading.Go(func() {
					if err := j.read(namespace, c); err != nil && t.Context().Err() == nil {
						t.Errorf("the log of %s: %v", c.pod, err)
					}
				})
			}
			for _, ended := range []*corev1.ContainerStateTerminated{
				status.State.Terminated, status.LastTerminationState.Terminated,
			} {
				if ended == nil {
					continue
				}
				if c := j.containers[ended.ContainerID]; c != nil && c.ended == nil {
					c.ended, c.reported = ended, time.Now()
				}
			}
		}
	})
	return j
}

// follow calls see with each version of the objects, until the test ends. It outlasts a change of their CRD, which ends
// a watch.
func follow[T client.Object](t *testing.T, kind T, list client.ObjectList, filter client.ListOption, see func(T)) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: kind,
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
				fresh := list.DeepCopyObject().(client.ObjectList)
				return fresh, cluster.Client.List(ctx, fresh, filter)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return cluster.Client.Watch(ctx, list, filter, &client.ListOptions{Raw: &options})
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(obj any) { see(obj.(T)) },
			UpdateFunc: func(_, obj any) { see(obj.(T)) },
		},
	})
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	watching.Go(func() { informer.RunWithContext(t.Context()) })
}

func (j *journal) read(namespace string, c *container) error {
	defer func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		c.complete = true
	}()
	log, err := clientset.CoreV1().Pods(namespace).GetLogs(c.pod, &corev1.PodLogOptions{Follow: true}).
		Stream(j.t.Context())
	if err != nil {
		return err
	}
	defer log.Close()
	lines := bufio.NewScanner(log)
	for lines.Scan() {
		if !bytes.HasPrefix(lines.Bytes(), []byte(`{"at":`)) {
			continue
		}
		var r history.Record
		if err := json.Unmarshal(lines.Bytes(), &r); err != nil {
			return fmt.Errorf("%w: %s", err, lines.Text())
		}
		j.mu.Lock()
		j.records, c.last = append(j.records, r), r
		j.mu.Unlock()
	}
	return lines.Err()
}

// began returns the beginnings of the reconciles since a time, in order.
func (j *journal) began(since time.Time) []history.Record {
	j.mu.Lock()
	defer j.mu.Unlock()
	return inOrder(slices.DeleteFunc(slices.Clone(j.records), func(r history.Record) bool {
		return r.Type != history.Began || r.At.Before(since)
	}))
}

func inOrder(records []history.Record) []history.Record {
	slices.SortStableFunc(records, func(a, b history.Record) int { return a.At.Compare(b.At) })
	return records
}

// awaitEnd returns the container of a process, once the kubelet has reported its end.
func (j *journal) awaitEnd(t *testing.T, process string) (found container) {
	t.Helper()
	await(t, func() error {
		j.mu.Lock()
		defer j.mu.Unlock()
		for _, c := range j.containers {
			found = *c
			if c.last.Process == process && c.ended != nil && c.complete {
				return nil
			}
		}
		return fmt.Errorf("the kubelet has not reported the end of %s", process)
	})
	return found
}

// requireOneWorker judges the whole history, once every container has ended. Only the killed processes may have
// crashed.
func (j *journal) requireOneWorker(killed ...string) {
	j.t.Helper()
	await(j.t, func() error {
		j.mu.Lock()
		defer j.mu.Unlock()
		for _, c := range j.containers {
			if !c.complete {
				return fmt.Errorf("the log of %s has not ended", c.pod)
			}
		}
		return nil
	})
	j.mu.Lock()
	defer j.mu.Unlock()
	records := slices.Clone(j.records)
	for _, c := range j.containers {
		if slices.Contains(killed, c.last.Process) {
			// The kubelet's time is rounded down to a second, so the last record may be later.
			death := slices.MaxFunc([]time.Time{c.last.At, c.ended.FinishedAt.Time}, time.Time.Compare)
			records = append(records, history.Record{At: death, Type: history.Exited, Process: c.last.Process})
		} else if c.last.Type != history.Exited || c.ended != nil && c.ended.ExitCode != 0 {
			j.t.Errorf("a container of %s crashed, or its log is cut short: its last record is %+v, and the kubelet reports %v",
				c.pod, c.last, c.ended)
		}
	}
	verdict, coverage := checker.History(inOrder(records))
	j.t.Logf("%d containers made %d reconciles, with %d handovers of an object", len(j.containers), coverage.Works,
		coverage.Handovers)
	if len(verdict) > 0 || coverage.Handovers == 0 {
		j.t.Errorf("%s, in %d handovers", verdict, coverage.Handovers)
	}
}
