package status

import (
	"context"
	"errors"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
)

// Watch shows a report now and at each change, until ctx ends. After the first report it retries temporary
// errors, such as those of a restarting API server, and calls warn with the first of each series.
func (r *Reporter) Watch(ctx context.Context, show func(Report) error, warn func(error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := make(chan struct{}, 1)
	go wait.UntilWithContext(ctx, func(ctx context.Context) { r.signalChanges(ctx, changed) }, pollInterval)

	var shown *Report
	for failing := false; ; {
		report, err := r.Report(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && (shown == nil || isPermanent(err)):
			return err
		case err != nil && !failing:
			warn(err)
		case err == nil && (failing || !reflect.DeepEqual(shown, &report)):
			if err := show(report); err != nil {
				return err
			}
			shown = &report
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(pollInterval):
		}
	}
}

func isPermanent(err error) bool {
	return errors.Is(err, cluster.ErrNoRing) || errors.Is(err, cluster.ErrNoCRD) || apierrors.IsUnauthorized(err)
}

// signalChanges sends on changed at each Ring event. It ignores errors, because Watch also polls.
func (r *Reporter) signalChanges(ctx context.Context, changed chan<- struct{}) {
	var opts []client.ListOption
	if r.Ring != "" {
		opts = append(opts, client.MatchingFields{metav1.ObjectNameField: r.Ring})
	}
	events, err := r.Cluster.Client.Watch(ctx, &v1alpha1.RingList{}, opts...)
	if err != nil {
		return
	}
	defer events.Stop()
	for range events.ResultChan() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}
