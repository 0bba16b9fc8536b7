//go:build bench

package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const mebibyte = 1 << 20

func get(c *http.Client, url string) ([]byte, error) {
	response, err := c.Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return body, err
}

func fetch(c *http.Client, url string) string { return string(must(get(c, url))) }

func number(text, pattern string) float64 {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		check(fmt.Errorf("nothing matches %s", pattern))
	}
	return must(strconv.ParseFloat(match[1], 64))
}

// cpuTime sums a process's threads. Go does not end threads, so none is missed.
func cpuTime(pid int) (total time.Duration) {
	for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
		total += time.Duration(number(string(must(os.ReadFile(path))), `^(\d+)`))
	}
	return total
}

// memoryOf returns a field of a process's status, in bytes.
func memoryOf(pid int, field string) float64 {
	return 1024 * number(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), field+`:\s+(\d+)`)
}

func peakResident(pid int) float64 { return memoryOf(pid, "VmHWM") }

// liveHeap takes two collections, because the first only ages what is pooled.
func (s server) liveHeap() float64 {
	url := "http://" + s.pprofAddress + "/debug/pprof/heap?gc=1&debug=1"
	fetch(http.DefaultClient, url)
	return number(fetch(http.DefaultClient, url), `# HeapAlloc = (\d+)`)
}

// sum adds up the series of a metric whose labels satisfy keep.
func sum(metrics, name string, keep func(labels string) bool) (total float64) {
	for line := range strings.Lines(metrics) {
		if rest, ok := strings.CutPrefix(line, name+"{"); ok {
			if labels, value, _ := strings.Cut(rest, "} "); keep(labels) {
				total += must(strconv.ParseFloat(strings.TrimSpace(value), 64))
			}
		}
	}
	return total
}

func (s server) count(b *bench, name, label string) float64 {
	return sum(must(s.Metrics(b.ctx)), name, func(labels string) bool { return strings.Contains(labels, label) })
}

var (
	writeVerb      = regexp.MustCompile(`verb="(POST|PUT|PATCH|APPLY|DELETE|DELETECOLLECTION)"`)
	objectResource = regexp.MustCompile(`resource="(configmaps|secrets)"`)
)

// writes is the API server's own count of write requests, whether or not they changed anything. It
// leaves out dry runs, which the server's probes are.
func (b *bench) writes(keep func(labels string) bool) float64 {
	api := b.apiServer()
	return sum(fetch(api.client, api.url+"/metrics"), "apiserver_request_total", func(labels string) bool {
		return writeVerb.MatchString(labels) && strings.Contains(labels, `dry_run=""`) && keep(labels)
	})
}

func (b *bench) objectWrites() float64 { return b.writes(objectResource.MatchString) }

// apiServerMetric returns one of the API server's metrics that has no labels.
func (b *bench) apiServerMetric(name string) float64 {
	api := b.apiServer()
	return number(fetch(api.client, api.url+"/metrics"), `(?m)^`+name+` (\S+)`)
}
