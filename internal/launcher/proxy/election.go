package proxy

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"strconv"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

	mu   sync.Mutex
	name string
	// namespace is empty until the child has read the Lease.
	namespace string
	own       coordinationv1.Lease
	writes    int
	rival     string
}

// Rival names the live holder of the child's real leader-election Lease, if it has one.
func (s *Session) Rival() string {
	s.election.mu.Lock()
	defer s.election.mu.Unlock()
	return s.election.rival
}

// covers reports whether a request is for that Lease. Its creation is not, because the Lease always seems to exist.
func (e *election) covers(req *http.Request, target apipath.Target) bool {
	if target.Resource != leases || target.Name == "" || target.Namespace == corev1.NamespaceNodeLease ||
		req.Method == http.MethodDelete || isWatch(req.URL.Query()) {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.namespace == "" && req.Method == http.MethodGet && e.name != NoLease &&
		cmp.Or(e.name, target.Name) == target.Name {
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
	e.rival = ""
	if actual != nil && e.clock.See(actual, time.Now()).Expires.After(time.Now()) {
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
