// Package access asks the API server what the caller may do.
package access

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Allowed reports whether the client's user may make a request.
func Allowed(ctx context.Context, c client.Writer, request authorizationv1.ResourceAttributes) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &request},
	}
	if err := c.Create(ctx, review); err != nil {
		return false, fmt.Errorf("checking the right to %s %s: %w", request.Verb, request.Resource, err)
	}
	return review.Status.Allowed, nil
}
