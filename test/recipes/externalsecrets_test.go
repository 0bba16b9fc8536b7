//go:build recipes

package recipes_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

var externalSecrets = recipe{
	name: "external-secrets", entrypoint: "/bin/external-secrets", program: "external-secrets",
	forgets: true,
	// In v2, each ClusterExternalSecret puts a finalizer of its own on its namespaces.
	alsoWrites: []string{"secretstores", "clustersecretstores", "namespaces"},
}

const (
	clusterStore = "ClusterSecretStore"
	localStore   = "SecretStore"
)

func TestExternalSecretsWritesEachSecretOnce(t *testing.T) {
	s, provider := newSite(t, externalSecrets), newBackend(t, 50*time.Millisecond)
	h, url := s.recordHistory(), startProvider(provider)
	s.scaleTo(1)
	s.createStore(clusterStore, "", url)
	subjects := s.clusterStoreSecrets(32)
	for i, namespace := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, testbed.Namespace} {
		s.createStore(localStore, namespace, url)
		subjects = append(subjects, s.externalSecret(namespace, fmt.Sprint("local-", i), localStore))
	}
	teams := []string{"team-a", "team-b", "team-c"}
	for _, team := range teams {
		s.kubectl("", "create", "namespace", team)
	}
	for i := range 4 {
		subjects = append(subjects, s.clusterExternalSecret(fmt.Sprint("shared-", i), teams))
	}
	subjects = append(subjects,
		s.pushSecret(metav1.NamespaceDefault, "push-a", provider), s.pushSecret(metav1.NamespaceSystem, "push-b", provider))
	// A second member of the pool, as in a rollout, must wait for the first.
	s.pool.ScaleTo(2)
	s.churn(h, subjects)

	pushing, waiting := s.pool.Running()[0], s.pool.Running()[1]
	testbed.Equal(t, "the children of the pool's second member", s.starts(waiting), 0)
	s.pool.Remove(pushing)
	testbed.Must(t, pushing.Stop())
	testbed.Must(t, s.edit(subjects[len(subjects)-1]))
	s.awaitDone(subjects)
	s.checkAnUnownedGeneratorStateIsServed()
}

// startProvider returns the URL of a provider in which each secret's value is its key.
func startProvider(b *backend) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body) // The server notices only then that a caller has gone.
		b.do(req.Context(), path.Base(req.URL.Path))
		_, _ = io.WriteString(w, path.Base(req.URL.Path))
	}))
	b.t.Cleanup(server.Close)
	return server.URL
}

func (s *site) createStore(kind, namespace, url string) {
	s.t.Helper()
	store := s.create(fmt.Sprintf(`{apiVersion: external-secrets.io/v1, kind: %s, metadata: {namespace: %q, name: store},
  spec: {provider: {webhook: {url: "%s/{{ or .remoteRef.key .remoteRef.remoteKey }}", body: any, result: {}}}}}`,
		kind, namespace, url))
	s.await(func() error { return s.checkNowReady(store) })
}

func (s *site) checkNowReady(obj *unstructured.Unstructured) error {
	current, err := s.read(obj)
	if err != nil {
		return err
	}
	return checkReady(current)
}

func remoteKey(name string, version int) string { return fmt.Sprint(name, "-v", version) }

func secretSpec(name, store string, version int) string {
	return fmt.Sprintf(`{"secretStoreRef": {"kind": %q, "name": "store"},
  "data": [{"secretKey": "value", "remoteRef": {"key": %q}}]}`, store, remoteKey(name, version))
}

func (s *site) clusterStoreSecrets(n int) (subjects []*subject) {
	s.t.Helper()
	for i := range n {
		subjects = append(subjects, s.externalSecret(metav1.NamespaceDefault, fmt.Sprint("app-", i), clusterStore))
	}
	return subjects
}

func (s *site) externalSecret(namespace, name, store string) *subject {
	s.t.Helper()
	obj := s.create(fmt.Sprintf(`{apiVersion: external-secrets.io/v1, kind: ExternalSecret,
  metadata: {namespace: %s, name: %s}, spec: %s}`, namespace, name, secretSpec(name, store, 1)))
	return s.synced(obj, []string{namespace}, func(version int) string {
		return fmt.Sprintf(`{"spec": %s}`, secretSpec(name, store, version))
	})
}

// clusterExternalSecret replaces all labels of its ExternalSecrets whenever it is reconciled.
func (s *site) clusterExternalSecret(name string, namespaces []string) *subject {
	s.t.Helper()
	obj := s.create(fmt.Sprintf(`{apiVersion: external-secrets.io/v1, kind: ClusterExternalSecret, metadata: {name: %s},
  spec: {namespaces: [%s], externalSecretSpec: %s}}`,
		name, strings.Join(namespaces, ","), secretSpec(name, clusterStore, 1)))
	return s.synced(obj, namespaces, func(version int) string {
		return fmt.Sprintf(`{"spec": {"externalSecretSpec": %s}}`, secretSpec(name, clusterStore, version))
	})
}

// synced is the subject for an object that has a Secret of its own name in some namespaces.
func (s *site) synced(obj *unstructured.Unstructured, namespaces []string, patch func(int) string) *subject {
	sub := &subject{obj: obj, patch: patch}
	for _, namespace := range namespaces {
		sub.secrets = append(sub.secrets, client.ObjectKey{Namespace: namespace, Name: obj.GetName()})
	}
	sub.check = func(version int) error {
		for _, key := range sub.secrets {
			secret := &corev1.Secret{}
			if err := s.Client.Get(s.t.Context(), key, secret); err != nil {
				return err
			}
			if value := string(secret.Data["value"]); value != remoteKey(key.Name, version) {
				return fmt.Errorf("the Secret %s has %q", key, value)
			}
		}
		return s.checkNowReady(obj)
	}
	return sub
}

func (s *site) pushSecret(namespace, name string, provider *backend) *subject {
	s.t.Helper()
	data := func(version int) string {
		return fmt.Sprintf(`[{"match": {"secretKey": "value", "remoteRef": {"remoteKey": %q}}}]`, remoteKey(name, version))
	}
	s.kubectl("", "create", "secret", "generic", name, "--namespace", namespace, "--from-literal=value=any")
	obj := s.create(fmt.Sprintf(`{apiVersion: external-secrets.io/v1alpha1, kind: PushSecret,
  metadata: {namespace: %s, name: %[2]s},
  spec: {secretStoreRefs: [{kind: %s, name: store}], selector: {secret: {name: %[2]s}}, data: %[4]s}}`,
		namespace, name, clusterStore, data(1)))
	return &subject{
		obj:   obj,
		patch: func(version int) string { return fmt.Sprintf(`{"spec": {"data": %s}}`, data(version)) },
		check: func(version int) error {
			if !provider.wasAskedFor(remoteKey(name, version)) {
				return errors.Join(errors.New("it has not been pushed"), s.checkNowReady(obj))
			}
			return s.checkNowReady(obj)
		},
	}
}

// checkAnUnownedGeneratorStateIsServed stands for those of PushSecrets, whose owner is not in the Ring.
func (s *site) checkAnUnownedGeneratorStateIsServed() {
	s.t.Helper()
	state := s.create(`{apiVersion: generators.external-secrets.io/v1alpha1, kind: GeneratorState,
  metadata: {namespace: default, name: unowned}, spec: {resource: {kind: Password}, state: {}}}`)
	testbed.Equal(s.t, "the GeneratorState's holder", s.pool.HolderOf(state), s.pool.Running()[0])
	s.kubectl("", "wait", "generatorstate/unowned", "--namespace=default", "--for=jsonpath={.metadata.finalizers[0]}")
}
