package cascade

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/stamp"
)

// arrival is an API server with one dependent, which the backfill puts into its owner's partition
// just before a slow list that would have found it where it was.
type arrival struct {
	mu           sync.Mutex
	labels, then labels.Set
	owners       []metav1.OwnerReference
	// orphaned makes it arrive right after that list instead, and without its owner.
	orphaned bool
	// alone leaves the other objects out of the namespace.
	alone bool
	lists int
}

func (a *arrival) list(request *http.Request) (*http.Response, error) {
	selector, err := labels.Parse(request.URL.Query().Get("labelSelector"))
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lists++
	leaves := selector.Matches(a.labels) && !selector.Matches(a.then)
	if leaves && !a.orphaned {
		a.mu.Unlock()
		time.Sleep(time.Second)
		a.mu.Lock()
		a.labels = a.then
	}
	list := metav1.PartialObjectMetadataList{
		TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"},
	}
	if selector.Empty() && !a.alone {
		list.Continue = "others"
	}
	if selector.Matches(a.labels) {
		list.Items = []metav1.PartialObjectMetadata{
			{ObjectMeta: metav1.ObjectMeta{UID: "dependent", Labels: a.labels, OwnerReferences: a.owners}},
		}
	}
	if leaves && a.orphaned {
		a.labels, a.owners = a.then, nil
	}
	answer := httptest.NewRecorder()
	answer.Header().Set("Content-Type", "application/json")
	err = json.NewEncoder(answer).Encode(list)
	return answer.Result(), err
}

var home = labels.Set{"partition": "1"}

// dependents returns how many a Lister finds of the owner in home.
func (a *arrival) dependents(t *testing.T) int {
	a.then, a.owners = home, []metav1.OwnerReference{{UID: "owner"}}
	owner := &stamp.Object{Resource: &stamp.Resource{}, ObjectMeta: metav1.ObjectMeta{UID: "owner", Labels: home}}
	secrets := &stamp.Resource{
		Mapping: stamp.Mapping{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("secrets")},
	}
	secrets.Owners, owner.Resource.Dependents = []*stamp.Resource{owner.Resource}, []*stamp.Resource{secrets}
	rules := &stamp.Rules{
		Resources: []*stamp.Resource{owner.Resource, secrets},
		Labels:    membership.Labels{PartitionLabel: "partition", DrainLabel: "drain"},
	}
	objectClient, err := objects.NewClient(&rest.Config{}, &http.Client{Transport: promhttp.RoundTripperFunc(a.list)})
	if err != nil {
		t.Fatal(err)
	}
	tree, err := (&Lister{rules: rules, objects: objectClient}).listFamilies(t.Context(), "", []*stamp.Object{owner})
	if err != nil {
		t.Fatal(err)
	}
	return len(tree.Descendants(owner))
}

func TestADependentThatArrivesBetweenListsIsFoundAsItIsNow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, c := range map[string]struct {
			before   labels.Set
			orphaned bool
			want     int
		}{
			"unstamped": {labels.Set{}, false, 1},
			"draining":  {labels.Set{"partition": "2", "drain": "released"}, false, 1},
			"orphaned":  {labels.Set{}, true, 0},
		} {
			server := &arrival{labels: c.before, orphaned: c.orphaned}
			if found := server.dependents(t); found != c.want {
				t.Errorf("%s: found %d dependents, want %d", name, found, c.want)
			}
		}
	})
}

func TestASmallNamespaceTakesOneListForTheSameAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		labels labels.Set
		want   int
	}{
		"unstamped":            {labels.Set{}, 1},
		"draining":             {labels.Set{"partition": "2", "drain": "released"}, 1},
		"with its owner":       {home, 1},
		"in another partition": {labels.Set{"partition": "2"}, 0},
	} {
		server := &arrival{labels: c.labels, alone: true}
		if found := server.dependents(t); found != c.want || server.lists != 1 {
			t.Errorf("%s: found %d dependents in %d lists, want %d in one", name, found, server.lists, c.want)
		}
	}
}
