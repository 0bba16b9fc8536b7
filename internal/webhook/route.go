package webhook

import (
	"fmt"
	"strconv"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Each prefix is followed by <ring>/<generation>/<uid>/<failure policy>. Requests under StampPrefix are for objects in
// the Ring's scope. Those under GuardPrefix can be for any object, and never get a stamp.
const (
	StampPrefix = "/stamp/"
	GuardPrefix = "/guard/"
)

// route is what a request's path says. The Ring's UID keeps out callers who cannot read the Ring or its webhook
// configuration. The failure policy tells a replica that is behind whether it may answer by an older spec.
type route struct {
	prefix     string
	ring       string
	generation int64
	uid        types.UID
	fails      bool
}

// pathOf writes the policy in lower case, because the API server refuses capitals in a Service's webhook path.
func pathOf(prefix string, ring *v1alpha1.Ring, policy admissionregistrationv1.FailurePolicyType) string {
	return fmt.Sprintf("%s%s/%d/%s/%s", prefix, ring.Name, ring.Generation, ring.UID, strings.ToLower(string(policy)))
}

// parseRoute reports whether the path has all of its parts.
func parseRoute(path string) (route, bool) {
	parts := strings.SplitN(path, "/", 7)
	if len(parts) != 6 {
		return route{}, false
	}
	generation, err := strconv.ParseInt(parts[3], 10, 64)
	fails := strings.EqualFold(parts[5], string(admissionregistrationv1.Fail))
	return route{"/" + parts[1] + "/", parts[2], generation, types.UID(parts[4]), fails}, err == nil
}
