package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/signet-k8s/signet/test/testbed"
)

func TestTheServerStaysAliveUntilTheAPIServerAnswers(t *testing.T) {
	addresses, err := testbed.FreeAddresses(2)
	testbed.Must(t, err)
	apiAddress, probeAddress := addresses[0], addresses[1]
	done := make(chan error, 1)
	go func() { done <- awaitAPIServer(t.Context(), &rest.Config{Host: "http://" + apiAddress}, probeAddress) }()
	for path, want := range map[string]string{"/healthz": "200", "/readyz": "503"} {
		testbed.Eventually(t, func() error {
			response, err := http.Get("http://" + probeAddress + path)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			return testbed.Contains(fmt.Sprint(response.StatusCode), want)
		})
	}

	apiServer := &httptest.Server{Config: &http.Server{Handler: http.NotFoundHandler()}}
	apiServer.Listener, err = net.Listen("tcp", apiAddress)
	testbed.Must(t, err)
	apiServer.Start()
	defer apiServer.Close()
	testbed.Must(t, <-done)
	probes, err := net.Listen("tcp", probeAddress) // The manager needs the address next.
	testbed.Must(t, err)
	testbed.Must(t, probes.Close())
}
