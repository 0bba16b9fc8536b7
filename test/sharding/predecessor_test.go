package sharding

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// silent is a watch that stays open and delivers nothing.
type silent struct {
	io.ReadCloser
	ended <-chan struct{}
}

func (s silent) Read([]byte) (int, error) {
	<-s.ended
	return 0, io.EOF
}

func TestANewHolderSeesWhatItsPredecessorMade(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		resource string
		// others is how many more objects the resource has, and lists how often a handover may read them all.
		others, lists int
	}{
		"a kind outside the Ring":       {"serviceaccounts", 0, 1},
		"a dependent without an owner":  {"secrets", 0, 1},
		"a large kind outside the Ring": {"serviceaccounts", 5000, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s, log := startRing(t), &journal{}
			newChild := func() (client.Object, client.ObjectList) {
				if test.resource == "secrets" {
					return &corev1.Secret{ObjectMeta: s.Meta("")}, &corev1.SecretList{}
				}
				return &corev1.ServiceAccount{ObjectMeta: s.Meta("")}, &corev1.ServiceAccountList{}
			}
			var filling errgroup.Group
			filling.SetLimit(8)
			for i := range test.others {
				other, _ := newChild()
				other.SetName(fmt.Sprint("other", i))
				filling.Go(func() error { return s.Client.Create(t.Context(), other) })
			}
			testbed.Must(t, filling.Wait())
			roots := s.fill()

			makeChild := func(ctx context.Context, r *replica, req ctrl.Request) (ctrl.Result, error) {
				root := &corev1.ConfigMap{}
				child, children := newChild()
				n, err := count(ctx, r.GetClient(), children, client.MatchingLabels{"of": req.Name}, shard.OwnShare)
				err = cmp.Or(err, r.GetClient().Get(ctx, req.NamespacedName, root))
				if err == nil && n == 0 && root.Data["child"] != "" {
					child.SetGenerateName("child-")
					child.SetLabels(map[string]string{"of": req.Name})
					err = r.GetClient().Create(ctx, child)
					log.add("made a child")
				}
				log.add(r.name + " " + req.Name)
				return ctrl.Result{}, err
			}
			a := s.start("a", shard.Options{Cache: s.ownNamespace()}, makeChild)
			s.settle(a)

			// Only the watches that b opens before the handover lag.
			var handingOver atomic.Bool
			b := s.newReplica("b", cluster.Config, ctrl.Options{})
			b.network = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
				response, err := next.RoundTrip(request)
				switch query := request.URL.Query(); {
				case err != nil || !is(request, http.MethodGet, test.resource) ||
					strings.Contains(query.Get("labelSelector"), s.drain):
				case query.Has("watch") && !handingOver.Load():
					log.add("a watch that lags")
					response.Body = silent{response.Body, request.Context().Done()}
				case !query.Has("watch") && query.Get("limit") != "1" && handingOver.Load():
					log.add("a list")
				}
				return response, err
			}
			s.join(b, shard.Options{Cache: s.ownNamespace()})
			s.addController(b, makeChild)
			s.settle(a, s.run(b))
			log.await(t, "b 11", 1)
			log.await(t, "a watch that lags", 1)

			s.Patch(roots[0], `{"data":{"child":"wanted"}}`)
			log.await(t, "made a child", 1)
			handingOver.Store(true)
			testbed.Must(t, a.stop())
			log.await(t, "b 0", 1)
			testbed.Equal(t, "the children made", log.count("made a child"), 1)
			testbed.Equal(t, "the lists for the handover", min(log.count("a list"), 1), test.lists)
		})
	}
}
