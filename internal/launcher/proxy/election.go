package proxy

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/signet-k8s/signet/internal/kube/apipath"
	"github.com/signet-k8s/signet/internal/lease"
)

// NoLease is the ElectionLease of a child whose Leases must all be real.
const NoLease = "none"

var leases = coordinationv1.Resource("leases")

// election gives the child a leader-election Lease of its own, which exists only here. Every replica's child then
// leads. While the real Lease has a live holder, which works on everything, the child sees that one and stands by.
type election struct {
	clock lease.Clock
	// guesses is whether the first Lease that the child reads is taken for that of its election.
	guesses bool

	mu   sync.Mutex
	name string
	// namespace is empty until the child has read the Lease.
	namespace string
	own       coordinationv1.Lease
	writes    int
	// rival holds the real Lease until rivalExpires.
	rival        string
	rivalExpires time.Time
}

// Rival names the live holder of the child's real leader-election Lease, if it has one. hasLed is whether the child
// has begun to lead nevertheless, before that holder came.
func (s *Session) Rival() (holder string, hasLed bool) {
	e := &s.election
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Now().After(e.rivalExpires) {
		return "", false
	}
	return e.rival, e.writes > 0
}

// covers reports whether a request is for that Lease. Its creation is not, because the Lease always seems to exist.
func (e *election) covers(req *http.Request, target apipath.Target) bool {
	if target.Resource != leases || target.Name == "" || target.Namespace == corev1.NamespaceNodeLease ||
		req.Method == http.MethodDelete || isWatch(req.URL.Query()) {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	// Kubernetes' own components and controller-runtime say so in their user agent.
	seemsSo := e.name == "" && (e.guesses || strings.HasSuffix(req.UserAgent(), "leader-election"))
	if e.namespace == "" && req.Method == http.MethodGet && e.name != NoLease && (seemsSo || e.name == target.Name) {
		// Some clients cannot read a Lease that lacks one of these.
		never := new(metav1.NewMicroTime(time.Unix(0, 0)))
		e.own.Spec = coordinationv1.LeaseSpec{
			HolderIdentity: new(""), LeaseDurationSeconds: new(int32(1)), LeaseTransitions: new(int32(0)),
			AcquireTime: never, RenewTime: never,
		}
		e.name, e.namespace = target.Name, target.Namespace
	}
	return target.NamespacedName == types.NamespacedName{Namespace: e.namespace, Name: e.name}
}

func (e *election) serve(w http.ResponseWriter, req *http.Request, target apipath.Target, get getter) {
	actual, err := e.readActual(req, get)
	if err != nil {
		fail(w, err)
		return
	}
	body, err := io.ReadAll(req.Body)
	if err != nil {
		fail(w, err)
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.rival, e.rivalExpires = "", time.Time{}
	if actual != nil {
		e.rivalExpires = e.clock.See(actual, time.Now()).Expires
	}
	if e.rivalExpires.After(time.Now()) {
		e.rival = lease.Holder(actual)
	}
	switch {
	case e.rival != "" && req.Method == http.MethodGet:
		writeJSON(w, http.StatusOK, actual)
		return
	case e.rival != "":
		err = apierrors.NewConflict(leases, target.Name, errors.New("it is held by "+e.rival))
	case req.Method != http.MethodGet:
		err = e.write(req.Header.Get("Content-Type"), body)
	}
	if err != nil {
		fail(w, err)
		return
	}
	e.own.APIVersion, e.own.Kind = coordinationv1.SchemeGroupVersion.String(), "Lease"
	e.own.Namespace, e.own.Name, e.own.ResourceVersion = target.Namespace, target.Name, strconv.Itoa(e.writes+1)
	writeJSON(w, http.StatusOK, e.own)
}

// readActual returns nil if there is no such Lease.
func (e *election) readActual(req *http.Request, get getter) (*coordinationv1.Lease, error) {
	response, err := get(req.Context(), path.Clean(req.URL.Path), nil, http.Header{"Accept": {runtime.ContentTypeJSON}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusNotFound:
		return nil, nil
	case http.StatusOK:
		actual := &coordinationv1.Lease{}
		return actual, json.NewDecoder(response.Body).Decode(actual)
	default:
		return nil, apierrors.NewGenericServerResponse(response.StatusCode, "get", leases, "", "", 0, false)
	}
}

// write takes an update, or a patch that has the fields to set, as all but a JSON patch do.
func (e *election) write(contentType string, body []byte) error {
	e.writes++
	if contentType == string(types.MergePatchType) || contentType == string(types.StrategicMergePatchType) {
		return json.Unmarshal(body, &e.own)
	}
	e.own = coordinationv1.Lease{}
	return runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), body, &e.own)
}
