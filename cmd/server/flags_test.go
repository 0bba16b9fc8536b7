package main

import (
	"io"
	"strings"
	"testing"
)

func TestBadFlagsAreNamed(t *testing.T) {
	for _, arg := range []string{
		"--webhook-bind-address=9443", "--webhook-bind-address=:0", "--webhook-url=http://example.com",
		"--webhook-url=https://example.com?x=1",
		"--lease-duration=1500ms", "--lease-duration=10m", "--namespace=Not_A_Name", "--backfill-rate=-1",
		"--backfill-rate=fast",
		"--relist-interval=0", "--log-format=xml", "stray",
	} {
		name, _, _ := strings.Cut(arg, "=")
		if _, err := parseFlags([]string{arg}, io.Discard); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v, want an error that names it", arg, err)
		}
	}
	if _, err := parseFlags(nil, io.Discard); err != nil {
		t.Errorf("the defaults are refused: %v", err)
	}
}
