package ring

import (
	"context"
	"fmt"
	"path"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/access"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
)

// rightsChecker remembers what was granted, so that an idle Ring sends no access reviews. It asks
// anew when the rules change or the backfill fails.
type rightsChecker struct {
	client client.Client
	// granted is by Ring. Only that Ring's reconcile uses what is inside.
	granted syncmap.Map[string, grants]
}

type grants struct {
	rules   *stamp.Rules
	allowed map[authorizationv1.ResourceAttributes]bool
}

// missing returns the required rights that the server lacks, one item per resource.
func (c *rightsChecker) missing(ctx context.Context, ring *v1alpha1.Ring, rules *stamp.Rules) ([]string, error) {
	known := c.granted.Get(ring.Name)
	if known.rules != rules || ringstatus.Reason(ring, v1alpha1.ConditionBackfilled) == v1alpha1.ReasonFailing {
		known = grants{rules: rules, allowed: map[authorizationv1.ResourceAttributes]bool{}}
		c.granted.Set(ring.Name, known)
	}

	var missing []string
	for _, right := range rules.ServerRights() {
		if right.Optional {
			continue
		}
		var verbs []string
		for _, verb := range right.Verbs {
			request := authorizationv1.ResourceAttributes{
				Verb: verb, Group: right.Group, Resource: right.Resource, Subresource: right.Subresource,
			}
			if !known.allowed[request] {
				allowed, err := access.Allowed(ctx, c.client, request)
				if err != nil {
					return nil, err
				}
				known.allowed[request] = allowed
				if !allowed {
					verbs = append(verbs, verb)
				}
			}
		}
		if len(verbs) > 0 {
			missing = append(missing, strings.Join(verbs, ", ")+" on "+path.Join(right.String(), right.Subresource))
		}
	}
	return missing, nil
}

func missingRightsMessage(missing []string) string {
	return fmt.Sprintf("spec.resources: the server lacks %s. Grant that in a ClusterRole labelled %s=true",
		text.EnumerateClauses(missing, 16), v1alpha1.LabelAggregateToServer)
}
