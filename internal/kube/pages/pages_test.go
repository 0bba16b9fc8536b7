package pages_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/signet-k8s/signet/internal/kube/pages"
)

var encodings = []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf}

// server has a ConfigMap of each size, named by its index.
type server struct {
	encoding    string
	sizes       []int
	ignoreLimit bool
	// edit, if set, changes each response.
	edit   func([]byte) []byte
	limits []int
}

func (s *server) respond(req *http.Request) (*http.Response, error) {
	from, _ := strconv.Atoi(req.URL.Query().Get("continue"))
	limit, _ := strconv.Atoi(req.URL.Query().Get("limit"))
	s.limits = append(s.limits, limit)
	list := &corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}}
	for i := from; i < len(s.sizes); i++ {
		if len(list.Items) == limit && !s.ignoreLimit {
			list.Continue = strconv.Itoa(i)
			break
		}
		list.Items = append(list.Items, corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}, Data: map[string]string{"a": strings.Repeat("x", s.sizes[i])},
		})
	}
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), s.encoding)
	body, err := runtime.Encode(scheme.Codecs.EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion), list)
	if s.edit != nil {
		body = s.edit(body)
	}
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {s.encoding}},
		Body: io.NopCloser(bytes.NewReader(body)),
	}, err
}

// names lists the server's objects in pages of up to 100.
func (s *server) names(t *testing.T, trim pages.Trim, budget int) (names []string, _ error) {
	client, err := corev1client.NewForConfigAndClient(&rest.Config{QPS: -1},
		&http.Client{Transport: pages.Transport(promhttp.RoundTripperFunc(s.respond))})
	if err != nil {
		t.Fatal(err)
	}
	all := pager.New(pages.Trimmed(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return client.ConfigMaps("").List(ctx, opts)
	}, trim, budget))
	all.PageSize = 100
	err = all.EachListItem(t.Context(), metav1.ListOptions{}, func(obj runtime.Object) error {
		names = append(names, obj.(*corev1.ConfigMap).Name)
		return nil
	})
	return names, err
}

func keepAll(item pages.Item) (runtime.Object, int, error) {
	obj := &corev1.ConfigMap{}
	err := item.Into(obj)
	return obj, len(obj.Data["a"]), err
}

func TestEachObjectComesOnceAndInOrder(t *testing.T) {
	sizes := func(n, size int) []int { return slices.Repeat([]int{size}, n) }
	for name, c := range map[string]struct {
		server
		budget int
		limits []int
	}{
		"no objects":              {server{}, 1000, []int{100}},
		"small objects":           {server{sizes: sizes(150, 1)}, 1000, []int{100, 100}},
		"no budget":               {server{sizes: sizes(50, 9000)}, pages.NoBudget, []int{100}},
		"large objects":           {server{sizes: sizes(12, 100)}, 1000, []int{100, 5, 5, 5}},
		"each over the budget":    {server{sizes: sizes(2, 9000)}, 1000, []int{100, 1, 1}},
		"large, and then small":   {server{sizes: append(sizes(1, 9000), sizes(7, 1)...)}, 1000, []int{100, 1, 1, 2, 4}},
		"a limit that is ignored": {server{sizes: sizes(12, 100), ignoreLimit: true}, 1000, []int{100, 5, 2, 1}},
	} {
		for _, encoding := range encodings {
			s := c.server
			s.encoding = encoding
			var want []string
			for i := range s.sizes {
				want = append(want, strconv.Itoa(i))
			}
			got, err := s.names(t, keepAll, c.budget)
			if err != nil || !slices.Equal(got, want) || !slices.Equal(s.limits, c.limits) {
				t.Errorf("%s in %s: got %v, %v with limits %v, want limits %v", name, encoding, got, err, s.limits, c.limits)
			}
		}
	}
}

func TestMetadataCanFollowTheItems(t *testing.T) {
	s := server{encoding: runtime.ContentTypeJSON, sizes: make([]int, 101), edit: func(body []byte) []byte {
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(body, &fields)
		sorted, _ := json.Marshal(fields)
		return sorted
	}}
	if got, err := s.names(t, keepAll, pages.NoBudget); len(got) != 101 || err != nil {
		t.Errorf("got %d objects, %v", len(got), err)
	}
}

func TestAListThatIsCutOffIsNeverAShorterOne(t *testing.T) {
	for _, encoding := range encodings {
		for cut, whole := 0, false; !whole; cut++ {
			s := server{encoding: encoding, sizes: []int{1, 200, 1}, edit: func(body []byte) []byte {
				whole = cut == len(body)
				return body[:cut]
			}}
			got, err := s.names(t, keepAll, pages.NoBudget)
			if (err == nil && len(got) != 3) || (err != nil && !errors.Is(err, io.ErrUnexpectedEOF)) {
				t.Fatalf("%s after %d bytes: got %v, %v", encoding, cut, got, err)
			}
		}
	}
}

func TestAnItemsErrorIsNotTakenForTheConnections(t *testing.T) {
	bad := errors.New("bad item")
	s := server{encoding: runtime.ContentTypeJSON, sizes: []int{1}}
	_, err := s.names(t, func(pages.Item) (runtime.Object, int, error) { return nil, 0, bad }, pages.NoBudget)
	if err == nil || err.Error() != bad.Error() {
		t.Errorf("the error is %v", err)
	}
}
