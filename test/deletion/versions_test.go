package deletion_test

import (
	"fmt"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func (s scope) group() string { return s.Name + ".example.com" }

// serveThings serves the scope's custom resource in those of v1 and v2 that are named, and waits until
// the API server has followed.
func (s scope) serveThings(versions string) {
	s.t.Helper()
	definition := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "things." + s.group()},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: s.group(), Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{
				Plural: "things", Kind: "Thing",
			},
		}}
	for _, version := range []string{"v1", "v2"} {
		definition.Spec.Versions = append(definition.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: version, Served: strings.Contains(versions, version), Storage: version == "v1",
			Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
		})
	}
	s.MustKubectl(s.manifest(definition), "apply", "--server-side", "-f-")
	for _, version := range definition.Spec.Versions {
		testbed.Eventually(s.t, func() error {
			if _, err := s.Kubectl(s.t.Context(), "", "get", "--raw",
				"/apis/"+s.group()+"/"+version.Name+"/things"); (err == nil) != version.Served {
				return fmt.Errorf("listing in %s gives %v", version.Name, err) //nolint:errorlint // It may be nil.
			}
			return nil
		})
	}
}

func (s scope) thing(version, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": s.group() + "/" + version, "kind": "Thing", "metadata": map[string]any{
			"namespace": s.Name, "name": name,
		},
	}}
}

func (s scope) createThing(version, name string) *unstructured.Unstructured {
	thing := s.thing(version, name)
	// Discovery follows a moment later.
	testbed.Eventually(s.t, func() error { return s.Client.Create(s.t.Context(), thing) })
	return thing
}

// awaitThingsWatched waits until the garbage collector watches Things. Call it before any Thing has a dependent.
// Otherwise the collector looks that owner up with a growing back-off, and if its last try comes after the version
// is retired, it deletes the dependents by itself.
func (s scope) awaitThingsWatched() {
	s.t.Helper()
	orphan := s.thing("v1", "orphan")
	orphan.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "gone", UID: "gone"}})
	s.Create(orphan)
	s.AwaitGone(orphan)
}

func TestAnOwnerInARetiredVersionStillCounts(t *testing.T) {
	t.Parallel()
	for name, readable := range map[string]bool{"readable": true, "unreadable": false} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, shop)
			s.serveThings("v1 v2")
			if readable {
				s.Grant(v1alpha1.Resource{Group: s.group(), Resource: "things"})
			}
			thing, a := s.createThing("v1", "other"), s.deployment("a")
			s.awaitThingsWatched()
			direct, middle := s.configMap("direct", label("app", "a"), ownedBy(thing)), s.configMap("middle", label("app", "a"))
			deep := s.secret("deep", label("config", "middle"), ownedBy(thing))
			// It keeps the ConfigMap alive for long enough that the backfill could put a reference back.
			sibling := s.secret("sibling", label("config", "middle"), finalizer(foreign))
			s.awaitOwners(direct, thing, a)
			s.awaitOwners(deep, thing, middle)
			// Only a garbage collector that knows v1 takes its 404 for the owner's end.
			ghost := s.thing("v1", "ghost")
			ghost.SetUID("ghost")
			s.AwaitGone(s.configMap("probe", ownedBy(ghost)))

			s.serveThings("v2")
			if err := s.Client.Get(t.Context(), client.ObjectKeyFromObject(thing),
				thing.DeepCopy()); !apierrors.IsNotFound(err) {
				t.Fatalf("reading the owner in v1 gives %v, want a 404", err)
			}
			s.delete(a)
			s.awaitEvent(a, "Waiting for 2 dependents: ConfigMap/middle, Secret/sibling")
			s.letGo(sibling)
			s.AwaitGone(a, middle)
			s.awaitCollector()
			s.awaitOwners(direct, thing)
			s.awaitOwners(deep, thing)
		})
	}
}

func TestAFamilyOutlivesTheVersionOfItsOwner(t *testing.T) {
	t.Parallel()
	s := scope{cluster.NewScope(t), t}
	s.serveThings("v1")
	s.StartRing(`
resources:
- {group: $SCOPE.example.com, resource: things, finalizer: {}, keyExpression: "object.metadata.labels['tenant']"}
- resource: configmaps
  owners: [{group: $SCOPE.example.com, resource: things, nameExpression: "object.metadata.labels['thing']"}]`)
	old := s.createThing("v1", "a")
	s.awaitThingsWatched()
	config := s.configMap("config", label("thing", "a"))
	s.awaitOwners(config, old)
	s.awaitEvent(old, "1 dependent")

	s.serveThings("v2")
	s.Await(config, func() error {
		return testbed.Contains(fmt.Sprint(config.OwnerReferences), s.group()+"/v2", string(old.GetUID()))
	})
	thing := s.thing("v2", "a")
	s.Await(thing, func() error { return nil })
	s.Patch(thing, `{"metadata":{"labels":{"tenant":"moved"}}}`)
	s.AwaitLabel(thing, v1alpha1.PartitionLabel(s.Name),
		fmt.Sprint(v1alpha1.PartitionOf("moved", v1alpha1.DefaultPartitions)))
	s.expectPartitionOf(thing, config)
	s.delete(thing)
	s.AwaitGone(config, thing)
}
