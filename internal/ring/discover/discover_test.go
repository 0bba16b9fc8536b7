package discover

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/signet-k8s/signet/internal/stamp"
)

// shuffled gives its lists against the order of its groups, as aggregated discovery may.
type shuffled struct {
	discovery.ServerResourcesInterface
}

func (shuffled) ServerGroupsAndResources() ([]*metav1.APIGroup, []*metav1.APIResourceList, error) {
	service := metav1.APIResource{
		Name: "services", Kind: "Service", ShortNames: []string{"svc"}, Verbs: []string{"get", "list", "watch", "patch"},
	}
	groups := []*metav1.APIGroup{
		{PreferredVersion: metav1.GroupVersionForDiscovery{GroupVersion: "v1"}},
		{
			PreferredVersion: metav1.GroupVersionForDiscovery{GroupVersion: "example.com/v2"},
			Versions:         []metav1.GroupVersionForDiscovery{{GroupVersion: "example.com/v1"}},
		},
	}
	lists := []*metav1.APIResourceList{
		{GroupVersion: "example.com/v1", APIResources: []metav1.APIResource{service}},
		{GroupVersion: "example.com/v2", APIResources: []metav1.APIResource{service}},
		{
			GroupVersion: "v1", APIResources: []metav1.APIResource{
				service, {Name: "bindings", Kind: "Binding", Verbs: []string{"create"}},
			},
		},
	}
	return groups, lists, &discovery.ErrGroupDiscoveryFailed{
		Groups: map[schema.GroupVersion]error{{Group: "down.example.com"}: errors.New("no answer")},
	}
}

func TestCatalog(t *testing.T) {
	catalog, err := Read(shuffled{})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"svc": "v1", "Service": "v1", "services.example.com": "example.com/v2", "service.v1.example.com": "example.com/v1",
		"services.other": "", "": "",
	} {
		if got, _ := catalog.Find(name); got.GroupVersion().String() != want {
			t.Errorf("Find(%q) = %v, want one in %q", name, got, want)
		}
	}
	for name, want := range map[string]string{
		"Service.example.com":     `did you mean group "example.com", resource "services"?`,
		"svc.other":               `did you mean group "", resource "services"?`,
		"bindings":                "does not support get",
		"widgets":                 "install its CRD",
		"things.down.example.com": "no answer",
	} {
		_, err := catalog.Resolve(schema.ParseGroupResource(name), "")
		_, certain := errors.AsType[*stamp.NotServedError](err)
		if !strings.Contains(fmt.Sprint(err), want) || certain == (want == "no answer") {
			t.Errorf("Resolve(%s) fails with %#v, want %q", name, err, want)
		}
	}
	if got := catalog.Stampable(); len(got) != 2 || got[1].Version != "v2" {
		t.Errorf("Stampable() = %v, want each group's services once, in the preferred version", got)
	}
}
