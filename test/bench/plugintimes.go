//go:build bench

package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/signet-k8s/signet/test/testbed"
)

const (
	pluginRounds = 3
	pluginTarget = 1.5
	// shortestJob is the least baseline that has a target. Below it, a ratio mostly shows the start of a process.
	shortestJob = time.Second
)

// command is a command line, and a phrase of its output that shows that it has done the whole job.
type command struct{ line, want string }

// usage is what a process took.
type usage struct {
	wall, cpu time.Duration
	peak      float64
}

// leastWork is a baseline: what a command's job takes without the plugin.
type leastWork struct {
	name string
	do   func()
}

// compare runs the baseline and the commands in turn, and reports the best time of each.
func (p *pluginBench) compare(baseline leastWork, commands ...command) {
	var least []time.Duration
	runs := make([][]usage, len(commands))
	for range pluginRounds {
		least = append(least, testbed.Timed(baseline.do))
		for i, c := range commands {
			runs[i] = append(runs[i], p.execute(p.binary, c))
		}
	}
	for i, c := range commands {
		best := runs[i][0]
		for _, u := range runs[i] {
			best = usage{min(best.wall, u.wall), min(best.cpu, u.cpu), max(best.peak, u.peak)}
		}
		p.report(c, best, baseline.name, slices.Min(least))
	}
}

func (p *pluginBench) report(c command, ours usage, baseline string, least time.Duration) {
	ratio := ours.wall.Seconds() / least.Seconds()
	result := row{
		name:     fmt.Sprintf("%s: `%s`", p.population, c.line),
		measured: seconds(ours.wall),
		baseline: fmt.Sprintf("%.3g s, %s", least.Seconds(), baseline), ratio: times(ratio),
	}
	if least < shortestJob {
		p.add(result)
		return
	}
	result.target, result.met = fmt.Sprint("at most ", pluginTarget), ratio <= pluginTarget
	p.add(result)
	p.add(row{name: "Its CPU time", measured: seconds(ours.cpu)})
	p.add(row{name: "Its peak memory", measured: mebibytes(ours.peak)})
}

func (p *pluginBench) execute(program string, c command) (u usage) {
	var out bytes.Buffer
	cmd := exec.CommandContext(p.ctx, program, strings.Fields(c.line)...)
	cmd.Dir, cmd.Env = p.Dir, []string{"KUBECONFIG=" + p.Kubeconfig, "HOME=" + p.Dir}
	cmd.Stdout, cmd.Stderr = &out, &out
	began := time.Now()
	check(cmd.Start())
	peak := make(chan float64)
	go func() { peak <- peakUntilExit(cmd.Process.Pid) }()
	err := cmd.Wait()
	u.wall, u.cpu = time.Since(began), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	u.peak = <-peak
	check(unless(err == nil && strings.Contains(out.String(), c.want), "%s: %v; want %q in:\n%.4000s",
		c.line, err, c.want, out.String()))
	return u
}

// peakUntilExit polls, because the peak that a process reports at its exit is never below its parent's.
func peakUntilExit(pid int) (peak float64) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err != nil || !bytes.Contains(status, []byte("VmHWM")) {
			return peak
		}
		peak = 1024 * number(string(status), `VmHWM:\s+(\d+)`)
	}
}

func (p *pluginBench) kubectl(verb, args, want string) leastWork {
	return leastWork{"`kubectl " + verb + "`", func() { p.execute(p.KubectlPath(), command{verb + " " + args, want}) }}
}

func core(resource string) schema.GroupVersionResource {
	return corev1.SchemeGroupVersion.WithResource(resource)
}

// servedResources returns those that a search for stamps or dependents has to list.
func (p *pluginBench) servedResources() (resources []schema.GroupVersionResource) {
	served := must(must(discovery.NewDiscoveryClientForConfig(p.Config)).ServerPreferredResources())
	served = discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "patch"}}, served)
	for res := range must(discovery.GroupVersionResources(served)) {
		if res.Resource != "events" {
			resources = append(resources, res)
		}
	}
	return resources
}

// lists reads the metadata of some resources in pages of kubectl's size, and decodes no object.
func (p *pluginBench) lists(namespace string, resources ...schema.GroupVersionResource) leastWork {
	const accept = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	api := must(discovery.NewDiscoveryClientForConfig(p.Config)).RESTClient()
	page := func(res schema.GroupVersionResource, token string) (next string) {
		prefix := path.Join("/apis", res.Group, res.Version)
		if res.Group == "" {
			prefix = path.Join("/api", res.Version)
		}
		body := must(api.Get().AbsPath(prefix).NamespaceIfScoped(namespace, namespace != "").Resource(res.Resource).
			Param("limit", "500").Param("continue", token).SetHeader("Accept", accept).Stream(p.ctx))
		defer body.Close()
		return continueToken(bufio.NewReader(body))
	}
	return leastWork{"its lists", func() {
		for _, res := range resources {
			for token := page(res, ""); token != ""; {
				token = page(res, token)
			}
		}
	}}
}

// continueToken decodes only the ListMeta of a page in protobuf, and discards the items that follow it.
func continueToken(page *bufio.Reader) string {
	enterField := func() (length int) {
		must(binary.ReadUvarint(page)) // The tag.
		return int(must(binary.ReadUvarint(page)))
	}
	must(page.Discard(len("k8s\x00")))
	must(page.Discard(enterField())) // The envelope's TypeMeta.
	enterField()                     // The list.
	var list metav1.ListMeta
	check(list.Unmarshal(must(page.Peek(enterField()))))
	must(io.Copy(io.Discard, page))
	return list.Continue
}
