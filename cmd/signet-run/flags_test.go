package main

import (
	"fmt"
	"io"
	"os"
	"strings"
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

func TestWhatForgetNeeds(t *testing.T) {
	for want, args := range map[string][]string{
		"":                      {"--on-loss=forget", "--child-metrics=:1", "--", os.Args[0]},
		"needs --child-metrics": {"--on-loss=forget", "--", os.Args[0]},
		"{selector}":            {"--on-loss=forget", "--child-metrics=:1", "--", os.Args[0], "{selector}"},
		"restart or forget":     {"--on-loss=drop", "--", os.Args[0]},
	} {
		opts, err := parseFlags(append([]string{"--ring=r"}, args...), io.Discard)
		if (want == "" && (err != nil || !opts.Forgets)) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gives the error %v, want %q", args, err, want)
		}
	}
}
