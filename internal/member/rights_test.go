package member

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// startingServer forbids every access review until some time, and allows all that come later.
type startingServer struct {
	client.WithWatch
	until time.Time
}

func (s startingServer) Create(_ context.Context, obj client.Object, _ ...client.CreateOption) error {
	if time.Now().Before(s.until) {
		return apierrors.NewForbidden(authorizationv1.Resource("selfsubjectaccessreviews"), "", errors.New("no roles yet"))
	}
	obj.(*authorizationv1.SelfSubjectAccessReview).Status.Allowed = true
	return nil
}

func TestAMemberOutlastsAnAPIServerThatForbidsEverythingAsItStarts(t *testing.T) {
	for forbidsFor, joins := range map[time.Duration]bool{2 * time.Second: true, time.Minute: false} {
		synctest.Test(t, func(t *testing.T) {
			m := &Member{client: startingServer{until: time.Now().Add(forbidsFor)}}
			if err := m.checkRights(t.Context(), m.baseRights()); (err == nil) != joins ||
				(err != nil && !apierrors.IsForbidden(err)) {
				t.Errorf("with everything forbidden for %s, the check gives %v", forbidsFor, err)
			}
		})
	}
}
