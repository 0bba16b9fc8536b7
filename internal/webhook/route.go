package webhook

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// PathPrefix is followed by <ring>/<generation>/<uid>/<failure policy>. The last two are optional.
const PathPrefix = "/stamp/"

// route is what a request's path says about the Ring. The path has the failure policy because a replica that has not
// seen the Ring yet must still know whether it may admit an object unstamped.
type route struct {
	ring       string
	generation int64
	uid        types.UID
	fails      bool
}

// pathOf writes the policy in lower case, because the API server refuses capitals in a Service's webhook path.
func pathOf(ring *v1alpha1.Ring) string {
	return fmt.Sprintf("%s%s/%d/%s/%s", PathPrefix, ring.Name, ring.Generation, ring.UID, strings.ToLower(string(ring.Spec.FailurePolicy)))
}

func parseRoute(path string) route {
	ring, rest, _ := strings.Cut(strings.TrimPrefix(path, PathPrefix), "/")
	number, rest, _ := strings.Cut(rest, "/")
	uid, policy, _ := strings.Cut(rest, "/")
	generation, _ := strconv.ParseInt(number, 10, 64)
	return route{ring, generation, types.UID(uid), strings.EqualFold(policy, string(v1alpha1.FailurePolicyFail))}
}
