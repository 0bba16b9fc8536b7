// Package childmetrics reads how busy a controller is from controller-runtime's metrics.
package childmetrics

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const (
	activeWorkers = "controller_runtime_active_workers"
	scrapeTimeout = 5 * time.Second
	// maxKeptBytes has room for some hundreds of controllers.
	maxKeptBytes = 256 << 10
)

// fields says where each metric that is read goes.
var fields = map[string]func(*Controller) *float64{
	activeWorkers: func(c *Controller) *float64 { return &c.Active },
	"controller_runtime_max_concurrent_reconciles":    func(c *Controller) *float64 { return &c.Workers },
	"controller_runtime_reconcile_time_seconds_sum":   func(c *Controller) *float64 { return &c.Seconds },
	"controller_runtime_reconcile_time_seconds_count": func(c *Controller) *float64 { return &c.Reconciles },
	"workqueue_longest_running_processor_seconds":     func(c *Controller) *float64 { return &c.Longest },
	"controller_runtime_reconcile_errors_total":       func(c *Controller) *float64 { return &c.Errors },
	"workqueue_depth": func(c *Controller) *float64 { return &c.Queued },
}

// client uses no proxy, because the child is on this host. Compression would only cost the child time.
var client = &http.Client{
	Timeout: scrapeTimeout, Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true},
}

// Controller is the state of one of the child's controllers. Seconds, Reconciles and Errors count from its start.
type Controller struct {
	Active, Workers, Queued, Seconds, Reconciles, Errors, Longest float64
	// OnlyQueue is set for a work queue that is no controller's, and so has no count of active workers.
	OnlyQueue bool
}

func (c Controller) isIdle() bool { return c.Active == 0 && (!c.OnlyQueue || c.Longest == 0) }

func (c Controller) longest() time.Duration { return time.Duration(c.Longest * float64(time.Second)) }

// Sample has the child's controllers by name.
type Sample map[string]Controller

// Idle reports whether no reconcile is running. It is false for the empty Sample, which shows nothing.
func (s Sample) Idle() bool {
	for _, c := range s {
		if !c.isIdle() {
			return false
		}
	}
	return len(s) > 0
}

// Longest returns for how long the oldest reconcile has been running.
func (s Sample) Longest() (longest time.Duration) {
	for _, c := range s {
		longest = max(longest, c.longest())
	}
	return longest
}

// Total adds up the counts of all controllers.
func (s Sample) Total() (reconciles, failed, queued int) {
	for _, c := range s {
		reconciles += int(c.Reconciles)
		failed += int(c.Errors)
		queued += int(c.Queued)
	}
	return reconciles, failed, queued
}

// PerObject estimates how much of the child's time a reconcile takes. Its slowest controller decides that.
func (s Sample) PerObject() (longest time.Duration) {
	for _, c := range s {
		if c.Reconciles > 0 {
			longest = max(longest, time.Duration(c.Seconds/c.Reconciles/max(c.Workers, 1)*float64(time.Second)))
		}
	}
	return longest
}

var (
	// ErrSilent means that the child gave no answer at all.
	ErrSilent = errors.New("the child does not answer")
	// errNoControllers means that none has started, or that the child is not built on controller-runtime.
	errNoControllers = errors.New("there is no metric " + activeWorkers)
)

// Scrape reads the metrics at a URL.
func Scrape(ctx context.Context, url string) (Sample, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrSilent, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s", url, resp.Status)
	}
	return parse(resp.Body)
}

func parse(page io.Reader) (Sample, error) {
	kept, err := neededLines(page)
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(kept)
	if err != nil {
		return nil, err
	}
	if families[activeWorkers] == nil {
		return nil, errNoControllers
	}
	sample := Sample{}
	for name, field := range fields {
		for _, metric := range families[name].GetMetric() {
			var controller string
			for _, label := range metric.GetLabel() {
				// Older versions give a queue only a name, which is its controller's.
				if label.GetName() == "controller" || (label.GetName() == "name" && controller == "") {
					controller = label.GetValue()
				}
			}
			c, known := sample[controller]
			*field(&c) += metric.GetUntyped().GetValue()
			c.OnlyQueue = name != activeWorkers && (c.OnlyQueue || !known)
			sample[controller] = c
		}
	}
	return sample, nil
}

// neededLines drops all other metrics unparsed. Some controllers have series for each object, which would not fit in
// memory.
func neededLines(page io.Reader) (*bytes.Buffer, error) {
	kept, lines := &bytes.Buffer{}, bufio.NewScanner(page)
	lines.Buffer(nil, maxKeptBytes)
	for lines.Scan() {
		line := lines.Bytes()
		if end := bytes.IndexAny(line, "{ "); end < 0 || fields[string(line[:end])] == nil {
			continue
		}
		kept.Write(line)
		kept.WriteByte('\n')
		if kept.Len() > maxKeptBytes {
			return nil, fmt.Errorf("the controllers' metrics take more than %d bytes", maxKeptBytes)
		}
	}
	return kept, lines.Err()
}
