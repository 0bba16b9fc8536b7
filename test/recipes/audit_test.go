//go:build recipes

package recipes_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
	"github.com/signet-k8s/signet/test/testbed/replicas"
)

// requests returns those that the controller's ServiceAccount has made for resources.
func (s *site) requests() (events []auditv1.Event) {
	s.t.Helper()
	log, err := os.ReadFile(s.auditLog)
	testbed.Must(s.t, err)
	// The last line may be half written.
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var event auditv1.Event
		testbed.Must(s.t, json.Unmarshal(line, &event))
		if event.ObjectRef != nil {
			events = append(events, event)
		}
	}
	return events
}

// target is an object that was written.
type target struct {
	resource schema.GroupResource
	client.ObjectKey
}

// writesBy returns what a replica has tried to write since some time.
func writesBy(r *replicas.Replica, since time.Time, requests []auditv1.Event) sets.Set[target] {
	targets := sets.New[target]()
	for _, event := range requests {
		isRead := slices.Contains([]string{"get", "list", "watch"}, event.Verb)
		if ref := event.ObjectRef; !isRead && r.Is(event.User) && event.RequestReceivedTimestamp.After(since) {
			targets.Insert(target{
				resource:  schema.GroupResource{Group: ref.APIGroup, Resource: ref.Resource},
				ObjectKey: client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name},
			})
		}
	}
	return targets
}

// checkWriters fails unless every replica has worked since some time, and only on its own share. Nothing may have moved
// meanwhile.
func (s *site) checkWriters(since time.Time) {
	s.t.Helper()
	requests, ring := s.requests(), s.ring()
	for _, r := range s.shards.Running() {
		own := 0
		for written := range writesBy(r, since, requests) {
			if !lists(ring, written.resource) {
				continue
			}
			obj := &metav1.PartialObjectMetadata{}
			obj.SetGroupVersionKind(s.kindOf(written.resource))
			testbed.Must(s.t, s.Client.Get(s.t.Context(), written.ObjectKey, obj))
			if s.shards.HolderOf(obj) != r {
				s.t.Errorf("%s wrote %s %s, which is not in its share", r.Name, written.resource, written.ObjectKey)
			}
			own++
		}
		if own == 0 {
			s.t.Errorf("%s wrote none of the Ring's objects", r.Name)
		}
	}
}

func lists(ring *v1alpha1.Ring, resource schema.GroupResource) bool {
	isIt := func(r v1alpha1.Resource) bool { return r.GroupResource() == resource }
	return slices.ContainsFunc(ring.Spec.Resources, isIt)
}

// checkRequests fails if the roles lack a right, or a sharded replica has run a controller that must be unsharded.
func (s *site) checkRequests() {
	s.t.Helper()
	requests, ring, faults := s.requests(), s.ring(), sets.New[string]()
	for _, event := range requests {
		if event.ResponseStatus != nil && event.ResponseStatus.Code == http.StatusForbidden {
			faults.Insert(event.ResponseStatus.Message)
		}
	}
	// The reviews are the launcher's and the test's.
	allowed := []string{"events", "leases", "secrets", "selfsubjectaccessreviews", "selfsubjectreviews"}
	allowed = append(allowed, s.alsoWrites...)
	for _, r := range s.shards.Started() {
		for written := range writesBy(r, time.Time{}, requests) {
			if !lists(ring, written.resource) && !slices.Contains(allowed, written.resource.Resource) {
				faults.Insert(r.Name + " wrote " + written.resource.String())
			}
		}
	}
	for fault := range faults {
		s.t.Error(fault)
	}
}
