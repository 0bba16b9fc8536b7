package main

import (
	"io"
	"os"
	"testing"
)

func TestTheChildsMetricsAddress(t *testing.T) {
	for given, want := range map[string]string{
		":8080":                      "http://127.0.0.1:8080/metrics",
		"[::1]:8080":                 "http://[::1]:8080/metrics",
		"localhost:8080/other":       "http://localhost:8080/other",
		"http://localhost":           "http://localhost/metrics",
		"http://localhost:8080/path": "http://localhost:8080/path",
		"8080":                       "",
		"https://localhost:8443":     "",
	} {
		opts, err := parseFlags([]string{"--ring=r", "--child-metrics=" + given, "--", os.Args[0], "{selector}"}, io.Discard)
		if (err != nil) != (want == "") || (err == nil && opts.MetricsURL != want) {
			t.Errorf("%s gives %q and the error %v, want %q", given, opts.MetricsURL, err, want)
		}
	}
}
