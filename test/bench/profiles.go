//go:build bench

package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
)

// subject is a process that serves /debug/pprof.
type subject struct {
	name, url string
	client    *http.Client
}

func onLoopback(name, address string) subject {
	return subject{name, "http://" + address, http.DefaultClient}
}

func (b *bench) apiServer() subject {
	return subject{"apiserver", strings.TrimSuffix(b.Config.Host, "/"), must(rest.HTTPClientFor(b.Config))}
}

// profile starts to save that profile of each subject, if profiles were asked for. The function
// that it returns waits for them.
func (b *bench) profile(name, which string, subjects ...subject) (wait func()) {
	var saving errgroup.Group
	if b.profiles != "" {
		for _, s := range subjects {
			saving.Go(func() error {
				data, err := get(s.client, s.url+"/debug/pprof/"+which)
				if err != nil {
					return err
				}
				return os.WriteFile(filepath.Join(b.profiles, name+"-"+s.name+".pprof"), data, 0o644)
			})
		}
	}
	return func() { check(saving.Wait()) }
}

func cpuFor(d time.Duration) string { return fmt.Sprint("profile?seconds=", int(d/time.Second)) }
