//go:build flux

package flux_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/test/testbed"
)

const (
	// appsNamespace holds what the apps apply.
	appsNamespace = "apps"
	teams         = 6
	// includingSource is a GitRepository of the first team's that includes another.
	includingSource = "bundle"
)

var (
	gitRepositories = schema.GroupVersionKind{Group: "source.toolkit.fluxcd.io", Version: "v1", Kind: "GitRepositoryList"}
	kustomizations  = schema.GroupVersionKind{
		Group: "kustomize.toolkit.fluxcd.io", Version: "v1", Kind: "KustomizationList",
	}
)

// app is a Kustomization that applies one ConfigMap of its own name, which holds the commit's number.
type app struct{ namespace, name, source string }

func (a app) key() string       { return a.namespace + "/" + a.name }
func (a app) sourceKey() string { return a.namespace + "/" + a.source }

// apps has two apps for each team, in the team's namespace.
var apps = func() (all []app) {
	for i := range 2 * teams {
		all = append(all, app{fmt.Sprint("team-", i/2), fmt.Sprint("app-", i), "apps"})
	}
	all[0].source = includingSource
	return all
}()

func sourceManifest(namespace, name, url, interval, more string) string {
	return fmt.Sprintf(`---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {namespace: %s, name: %s}
spec: {url: %q, ref: {branch: main}, interval: %s, %s}
`, namespace, name, url, interval, more)
}

func kustomizationManifest(namespace, name, source, path, more string) string {
	return fmt.Sprintf(`---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {namespace: %s, name: %s}
spec: {sourceRef: {kind: GitRepository, name: %s}, path: %s, prune: true, %s}
`, namespace, name, source, path, more)
}

// teamManifests returns the teams' namespaces, sources and Kustomizations.
func (s *site) teamManifests() string {
	var out strings.Builder
	for i := range len(s.apps) / 2 {
		fmt.Fprintf(&out, "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: team-%d}\n", i)
		out.WriteString(sourceManifest(fmt.Sprint("team-", i), "apps", s.appsRepo.url, "2s", ""))
	}
	out.WriteString(sourceManifest(apps[0].namespace, includingSource, s.appsRepo.url, "2s",
		"include: [{repository: {name: apps}, toPath: included}]"))
	for _, a := range s.apps {
		path := a.name
		if a.source == includingSource {
			path = "included/" + path
		}
		// The interval is short so that apps fetch from a dead source before it has moved.
		out.WriteString(kustomizationManifest(a.namespace, a.name, a.source, path, "interval: 5s"))
	}
	return out.String()
}

// bootstrap has Flux apply the overlay and the teams' objects from Git, and starts to commit to some of the
// apps, which must be the first teams'. Controllers must be running that take the objects.
func (s *site) bootstrap(some []app) {
	s.t.Helper()
	s.apps = some
	s.kubectl("", "create", "namespace", appsNamespace)
	s.appsRepo, s.fleetRepo = s.git.newRepository("apps"), s.git.newRepository("fleet")
	s.startCommits()
	s.createRoot()
	s.changeFleet(map[string]string{"flux.yaml": s.overlay.manifests, "teams.yaml": s.teamManifests()})
	s.awaitProgress(s.apps)
}

// createRoot creates the source and the Kustomization that apply the fleet's repository.
func (s *site) createRoot() {
	s.t.Helper()
	s.kubectl(sourceManifest(fluxNamespace, fluxNamespace, s.fleetRepo.url, "2s", "")+
		kustomizationManifest(fluxNamespace, fluxNamespace, fluxNamespace, ".", "interval: 1m, retryInterval: 5s"),
		"create", "-f", "-")
}

// reapplyFleet has Flux apply its own objects again, as they are.
func (s *site) reapplyFleet() {
	s.t.Helper()
	s.changeFleet(map[string]string{"README": time.Now().String()})
}

// changeFleet commits to the repository that holds Flux's own objects, and waits until that is applied.
func (s *site) changeFleet(files map[string]string) (revision string) {
	s.t.Helper()
	revision, err := s.fleetRepo.commit(files)
	testbed.Must(s.t, err)
	s.await(func() error {
		return checkApplied(s.list(kustomizations)[fluxNamespace+"/"+fluxNamespace], revision)
	})
	return revision
}

// list returns all objects of a kind, by namespace/name.
func (s *site) list(kind schema.GroupVersionKind) map[string]*unstructured.Unstructured {
	s.t.Helper()
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind)
	testbed.Must(s.t, s.Client.List(s.t.Context(), list))
	byKey := map[string]*unstructured.Unstructured{}
	for _, obj := range list.Items {
		byKey[obj.GetNamespace()+"/"+obj.GetName()] = &obj
	}
	return byKey
}

// shards returns the shard of each object of a kind, by namespace/name.
func (s *site) shards(kind schema.GroupVersionKind) map[string]string {
	s.t.Helper()
	shards := map[string]string{}
	for key, obj := range s.list(kind) {
		shards[key] = obj.GetLabels()[shardLabel]
	}
	return shards
}

// committer changes every app once a second.
type committer struct {
	number atomic.Int64
	// stop returns the last commit's revision.
	stop func() string
}

func (s *site) startCommits() {
	ctx, cancel := context.WithCancel(s.t.Context())
	done, revision := make(chan struct{}), ""
	c := &committer{stop: func() string { cancel(); <-done; return revision }}
	s.commits = c
	s.t.Cleanup(func() { c.stop() })
	go func() {
		defer close(done)
		for tick := time.Tick(time.Second); ctx.Err() == nil; <-tick {
			number, files := c.number.Add(1), map[string]string{}
			for _, a := range s.apps {
				files[a.name+"/app.yaml"] = fmt.Sprintf(
					"apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: %s, name: %s}\ndata: {commit: '%d'}\n", appsNamespace,
					a.name, number)
			}
			var err error
			revision, err = s.appsRepo.commit(files)
			if err != nil {
				s.t.Error(err)
				return
			}
		}
	}()
}
