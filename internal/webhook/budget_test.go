package webhook

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestLargeRequestsLeaveRoomForSmallOnes(t *testing.T) {
	var shared budget
	var held []*reservation
	fill := func(bytes int) (n int) {
		for {
			r := &reservation{budget: &shared}
			if err := r.add(bytes); errors.Is(err, errOverBudget) {
				return n
			}
			held, n = append(held, r), n+1
		}
	}
	if large, small := fill(1<<20), fill(smallRequest); large != 48 || small != 64 {
		t.Errorf("there is room for %d large requests, and then for %d small ones", large, small)
	}
	if err := held[len(held)-1].add(1); !errors.Is(err, errOverBudget) {
		t.Errorf("a small request that grows large gets %v", err)
	}
	for _, r := range held {
		r.release()
	}
	if used := shared.used.Load(); used != 0 {
		t.Errorf("%d bytes are still reserved", used)
	}
}

func TestABodyOfUnknownLengthIsCountedAsItComes(t *testing.T) {
	var shared budget
	shared.used.Store(largeBudget)
	for length, want := range map[int]error{1000: nil, smallRequest: errOverBudget} {
		request := httptest.NewRequest(http.MethodPost, "/", io.MultiReader(strings.NewReader(strings.Repeat("x", length))))
		memory := &reservation{budget: &shared}
		body, err := memory.bodyOf(request)
		if err == nil {
			_, err = io.ReadAll(body)
		}
		if !errors.Is(err, want) {
			t.Errorf("%d bytes: the error is %v", length, err)
		}
		memory.release()
	}
}
