package request

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestWhoseFailureItIs(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		want string
	}{
		"an API server that is down": {&url.Error{Err: syscall.ECONNREFUSED}, "nobody's"},
		"one that has restarted":     {apierrors.NewResourceExpired("too old"), "nobody's"},
		"a missing right": {
			apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")), "the member's",
		},
		"a broken network": {&url.Error{Err: syscall.EHOSTUNREACH}, "the member's"},
		"a list that is cut off": {
			errors.New("stream error when reading response body: INTERNAL_ERROR"), "the member's",
		},
		"one that ends too soon": {
			errors.New("couldn't get version/kind: unexpected end of JSON input"), "the member's",
		},
		"one that stalls":               {fmt.Errorf("listing: %w", context.DeadlineExceeded), "the member's"},
		"an object with a bad duration": {errors.New(`time: invalid duration "soon"`), "the objects'"},
	} {
		var f Recorder
		f.Record("list things", time.Now(), c.err)
		got := "nobody's"
		for _, failure := range f.Failures() {
			got = "the member's"
			if failure.WithObjects {
				got = "the objects'"
			}
		}
		if got != c.want {
			t.Errorf("%s is %s, want %s", name, got, c.want)
		}
	}
}
