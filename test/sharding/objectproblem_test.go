package sharding

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// spoil makes a ConfigMap with the entry bad: x undecodable, as a custom resource with a malformed duration is.
func spoil(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	if !is(request, http.MethodGet, "configmaps") {
		return next.RoundTrip(request)
	}
	return rewriteJSON(request, next, func(line []byte) []byte {
		return bytes.ReplaceAll(line, []byte(`"bad":"x"`), []byte(`"bad":1`))
	})
}

// A few such objects would only be left out.
func TestManyObjectsThatCannotBeDecodedMoveNoPartition(t *testing.T) {
	s, log := startRing(t), &journal{}
	s.fill()
	counted := func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if is(request, http.MethodGet, "configmaps") {
			log.add("read")
		}
		return spoil(request, next)
	}
	a, b := s.startBehind(shard.Options{}, log, counted), s.startNamedBehind("b", shard.Options{}, log, counted)
	s.settle(a, b)
	epoch := s.Ring().Status.Epoch
	for i := range 11 {
		s.Create(&corev1.ConfigMap{
			ObjectMeta: s.Meta(fmt.Sprint("bad", i), "key", keyIn(3)), Data: map[string]string{"bad": "x"},
		})
	}
	s.awaitNotServing("an object cannot be decoded")
	log.await(t, "read", log.count("read")+6) // Its retries outlast the time for which a member keeps its share.
	testbed.Equal(t, "the epoch", s.Ring().Status.Epoch, epoch)
}

func TestAListersListFailsOnlyItsOwnSyncWhileAnObjectCannotBeDecoded(t *testing.T) {
	s, log := startRing(t), &journal{}
	c := s.newPlainController("a", shard.Options{Cache: s.ownNamespace()}, 0, log)
	c.spoils = true
	c.beforeSync = func(_ context.Context, name string) (err error) {
		if name == "lister" {
			_, err = c.lister.ConfigMaps(s.Name).List(labels.Everything())
		}
		return err
	}
	s.runPlain(c, c.work)
	bad := &corev1.ConfigMap{ObjectMeta: s.Meta("bad"), Data: map[string]string{"bad": "x"}}
	s.Create(bad)
	s.AwaitCondition(v1alpha1.ConditionQuarantined, v1alpha1.ReasonUndecodable)
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("lister")})
	log.await(t, "a got an error", 1)
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("other")})
	log.await(t, "a saw other", 1)
	testbed.Equal(t, "syncs on part of the truth", log.count("a saw lister"), 0)

	s.Patch(bad, `{"data":null}`)
	log.await(t, "a saw lister", 1)
	log.await(t, "a saw bad", 1)
}

func TestADrainThatAdmissionRefusesIsNotTheMembersProblem(t *testing.T) {
	s, log := startRing(t), &journal{}
	objects := s.fill()
	refuse := func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method != http.MethodPatch || !strings.HasSuffix(request.URL.Path, "/configmaps/3") {
			return next.RoundTrip(request)
		}
		log.add("refused")
		const denial = `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Forbidden","message":"a webhook ` +
			`denied it","code":403}`
		return &http.Response{
			StatusCode: http.StatusForbidden, Header: http.Header{"Content-Type": {"application/json"}},
			Body: io.NopCloser(strings.NewReader(denial)),
		}, nil
	}
	s.settle(s.startBehind(shard.Options{}, log, refuse))
	s.rekey(objects[3], 9)
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonWaitingForDrain)
	log.await(t, "refused", log.count("refused")+4) // For longer than a problem takes to be reported.
	testbed.Must(t, testbed.Contains(fmt.Sprint(s.Ring().Status), v1alpha1.ReasonAllAssigned))
}
