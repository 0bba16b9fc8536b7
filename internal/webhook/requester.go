package webhook

import (
	"context"
	"encoding/json"
	"time"

	"github.com/tidwall/gjson"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/stamp"
)

// requesterMay reports whether the user who sent a request may use a verb on an object, or with an
// empty key on every object of the resource. It is false if the API server does not say in time.
func (h *Handler) requesterMay(review *review, verb string, res *stamp.Resource, key types.NamespacedName, deadline time.Time) bool {
	var user authenticationv1.UserInfo
	if err := json.Unmarshal([]byte(gjson.GetBytes(review.raw, "request.userInfo").Raw), &user); err != nil {
		return false
	}
	question := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: verb, Group: res.Group, Resource: res.Resource, Namespace: key.Namespace, Name: key.Name,
		},
	}}
	for name, values := range user.Extra {
		question.Spec.Extra[name] = authorizationv1.ExtraValue(values)
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	if err := h.Reviews.Create(ctx, question); err != nil {
		h.Log.V(1).Info("Could not check a requester's rights", "reason", err.Error())
		return false
	}
	return question.Status.Allowed
}
