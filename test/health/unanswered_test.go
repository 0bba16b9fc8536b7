package health_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// The first write of a Ring's table and the first write of its webhook configuration get no answer.
// The server must give each up and try again.
func TestTheServerOutlivesRequestsThatAreNeverAnswered(t *testing.T) {
	s := cluster.NewScope(t)
	isStatus := func(path string) bool { return strings.HasSuffix(path, "/rings/"+s.Name+"/status") }
	isConfiguration := func(path string) bool { return strings.Contains(path, "/mutatingwebhookconfigurations") }
	var tableHung, configurationHung atomic.Bool
	end := api.inject(t, func(path string) bool { return isStatus(path) || isConfiguration(path) },
		func(w http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body) // If the server has gone, forwarding fails too.
			request.Body = io.NopCloser(bytes.NewReader(body))
			switch path := request.URL.Path; {
			case isStatus(path) && bytes.Contains(body, []byte(`"epoch"`)) && !tableHung.Swap(true),
				isConfiguration(path) && bytes.Contains(body, []byte(s.Name)) && !configurationHung.Swap(true):
				<-request.Context().Done()
			default:
				api.forward.ServeHTTP(w, request)
			}
		})

	s.StartRing(deployments)
	s.AwaitMembers(1)
	s.AwaitCondition(v1alpha1.ConditionReachable, v1alpha1.ReasonAnswered)
	end()
	testbed.Equal(t, "whether a write of the table hung", tableHung.Load(), true)
	testbed.Equal(t, "whether a write of the configuration hung", configurationHung.Load(), true)
}
