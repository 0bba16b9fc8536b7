package proxy

import (
	"net/http"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/internal/kube/apipath"
)

// mostOutside keeps the report short enough for a Lease.
const mostOutside = 16

// outside has the resources that are not in the Ring and whose status the child has written. It seems to reconcile
// them, and every other replica's child then does too.
type outside struct {
	mu        sync.Mutex
	resources []string
}

func (o *outside) note(req *http.Request, target apipath.Target, scope Scope) {
	if req.Method == http.MethodGet || !target.IsSubresource || !strings.HasSuffix(req.URL.Path, "/status") {
		return
	}
	if _, listed := scope.find(target.Resource); listed {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.resources) < mostOutside {
		o.resources = sets.List(sets.New(o.resources...).Insert(target.Resource.String()))
	}
}

// StatusWrittenOutside returns the resources outside the Ring whose status the child has written, in order.
func (s *Session) StatusWrittenOutside() []string {
	s.outside.mu.Lock()
	defer s.outside.mu.Unlock()
	return s.outside.resources
}
