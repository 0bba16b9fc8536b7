package launcher

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/signet-k8s/signet/internal/member"
	"github.com/signet-k8s/signet/internal/metrics/catalog"
)

func TestTheCatalogHasTheMetricsThatAreServed(t *testing.T) {
	apiServer := httptest.NewServer(http.NotFoundHandler())
	defer apiServer.Close()
	l, err := New(Options{
		Member: member.Options{Ring: "r", Config: &rest.Config{Host: apiServer.URL}}, Command: Command{"true"},
	})
	if err != nil {
		t.Fatal(err)
	}
	response := httptest.NewRecorder()
	l.Metrics().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	served, declared := response.Body.String(), catalog.Launcher.Metrics()

	for _, m := range declared {
		if want := fmt.Sprintf("# TYPE %s %s\n%[1]s{ring=\"r\"} ", m.Name, m.Type); !strings.Contains(served, want) {
			t.Errorf("want %q in:\n%s", want, served)
		}
	}
	if count := strings.Count(served, "# TYPE "); count != len(declared) {
		t.Errorf("%d metrics are served, but %d are declared", count, len(declared))
	}
}
