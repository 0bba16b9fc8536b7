//go:build recipes

package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// editInterval bounds the stream to what two cores keep up with.
const editInterval = 150 * time.Millisecond

// subject is an object that is edited again and again. It is created at version 1.
type subject struct {
	obj *unstructured.Unstructured
	// patch returns the merge patch that makes a version.
	patch func(version int) string
	// check fails until the controller has carried out a version.
	check func(version int) error
	// secrets each get new contents once for each version.
	secrets []client.ObjectKey
	edits   atomic.Int64
}

func (sub *subject) version() int { return 1 + int(sub.edits.Load()) }

func (sub *subject) checkCurrent() error {
	if err := sub.check(sub.version()); err != nil {
		return fmt.Errorf("version %d of %s: %w", sub.version(), client.ObjectKeyFromObject(sub.obj), err)
	}
	return nil
}

func (s *site) edit(sub *subject) error {
	patch := client.RawPatch(types.MergePatchType, []byte(sub.patch(sub.version()+1)))
	if err := s.Client.Patch(s.t.Context(), sub.obj.DeepCopy(), patch); err != nil {
		return err
	}
	sub.edits.Add(1)
	return nil
}

// startEdits edits each subject in turn whose last edit has been carried out, so that every version has one outcome.
func (s *site) startEdits(subjects []*subject) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var editing sync.WaitGroup
	editing.Go(func() {
		ticks := time.Tick(editInterval)
		for i := 0; ctx.Err() == nil; i++ {
			<-ticks
			sub := subjects[i%len(subjects)]
			if sub.checkCurrent() != nil {
				continue
			}
			if err := s.edit(sub); err != nil && ctx.Err() == nil {
				s.t.Errorf("editing %s: %v", sub.obj.GetName(), err)
			}
		}
	})
	stop = func() {
		cancel()
		editing.Wait()
	}
	s.t.Cleanup(stop)
	return stop
}

// awaitRound waits until every subject has had an edit from now on, which has been carried out.
func (s *site) awaitRound(subjects []*subject) {
	s.t.Helper()
	before := map[*subject]int{}
	for _, sub := range subjects {
		before[sub] = sub.version()
	}
	for _, sub := range subjects {
		err := testbed.WaitFor(s.t.Context(), patience, func() error {
			if sub.version() < before[sub]+2 {
				return errors.New("a subject makes no progress")
			}
			return nil
		})
		if err != nil {
			s.t.Fatalf("%v: %v", err, sub.checkCurrent())
		}
	}
}

func (s *site) awaitDone(subjects []*subject) {
	s.t.Helper()
	for _, sub := range subjects {
		s.await(sub.checkCurrent)
	}
}

// read returns the object as it is now.
func (s *site) read(obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	current := obj.DeepCopy()
	return current, s.Client.Get(s.t.Context(), client.ObjectKeyFromObject(obj), current)
}

// checkReady fails unless an object's only condition is a true Ready.
func checkReady(obj *unstructured.Unstructured) error {
	conditions, _, _ := unstructured.NestedSlice(obj.Object, "status", "conditions")
	if len(conditions) == 1 {
		if only, _ := conditions[0].(map[string]any); only["type"] == "Ready" && only["status"] == "True" {
			return nil
		}
	}
	return fmt.Errorf("the status of %s is %v", obj.GetName(), obj.Object["status"])
}
