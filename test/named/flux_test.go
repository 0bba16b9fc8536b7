package named_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/signet-k8s/signet/internal/testbed"
)

const sourceAPI = "source.toolkit.fluxcd.io/v1"

// createSource creates a Flux source followed by each kind of consumer that it can have.
func createSource(t *testing.T, kind, name, home, away string) family {
	t.Helper()
	group := family{create(t, newObject(t, sourceAPI, kind, home, name, ""))}
	local := fmt.Sprintf("{kind: %s, name: %s}", kind, name)
	if kind != "OCIRepository" {
		group = append(group, create(t, newObject(t, sourceAPI, "HelmChart", home, name, "spec: {sourceRef: "+local+"}")))
	}
	for i, from := range []struct{ namespace, ref string }{
		{home, local},
		{home, fmt.Sprintf(`{kind: %s, name: %s, namespace: ""}`, kind, name)},
		{away, fmt.Sprintf("{kind: %s, name: %s, namespace: %s}", kind, name, home)},
	} {
		consumer, release := fmt.Sprint(name, "-", i), "spec: {chart: {spec: {sourceRef: "+from.ref+"}}}"
		if kind == "OCIRepository" {
			release = "spec: {chartRef: " + from.ref + "}"
		}
		group = append(group, create(t, newObject(t, "helm.toolkit.fluxcd.io/v2", "HelmRelease", from.namespace, consumer, release)))
		if kind != "HelmRepository" {
			group = append(group, create(t, newObject(t, "kustomize.toolkit.fluxcd.io/v1", "Kustomization", from.namespace, consumer, "spec: {sourceRef: "+from.ref+"}")))
		}
	}
	return group
}

func TestFluxExamples(t *testing.T) {
	t.Parallel()
	home, away := createNamespace(t, "flux-system"), createNamespace(t, "apps")
	r, label := applyExample(t, "flux", "ring-by-source.yaml")
	r.awaitWebhook(t, newObject(t, sourceAPI, "GitRepository", home, "probe", ""))
	var groups []family
	for i, kind := range slices.Repeat([]string{"GitRepository", "OCIRepository", "HelmRepository", "Bucket"}, 2) {
		groups = append(groups, createSource(t, kind, fmt.Sprint("source-", i), home, away))
	}
	checkScaling(t, r, label, groups)
	for _, obj := range slices.Concat(groups...) {
		testbed.Equal(t, "owners of "+id(obj), len(obj.GetOwnerReferences()), 0)
	}

	consumer, shard := groups[0][len(groups[0])-1], groups[0][0].GetLabels()[label]
	other := groups[slices.IndexFunc(groups, func(g family) bool { return g[0].GetLabels()[label] != shard })][0]
	patch(t, consumer, fmt.Sprintf(`{"spec":{"sourceRef":{"kind":%q,"name":%q}}}`, other.GetKind(), other.GetName()))
	r.awaitPlaces(t, family{other, consumer})

	pinned := create(t, labelled(newObject(t, sourceAPI, "GitRepository", home, "flux-system", ""), map[string]string{"shard-pinned": "true"}))
	testbed.Equal(t, "shard of a pinned source", labelOf(t, pinned, label), "")

	// The other Ring has the same name, so applying it changes the keys in place.
	kubectl(t, "", "apply", "-f", testbed.Path("examples/flux/ring-by-namespace.yaml"))
	r.awaitBackfill(t)
	inAway := slices.DeleteFunc(slices.Concat(groups...), func(obj object) bool { return obj.GetNamespace() != away })
	testbed.Must(t, r.check(t, inAway))
	checkScaling(t, r, label, createInNamespaces(t, r))
	testbed.Equal(t, "shard of a source in flux-system", labelOf(t, create(t, newObject(t, sourceAPI, "GitRepository", home, "new", "")), label), "")
}
