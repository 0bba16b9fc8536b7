//go:build bench

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// pluginParts has a part for each population, because the plugin's lists span a cluster.
func pluginParts(populations ...population) (parts []func(*bench)) {
	for _, s := range populations {
		parts = append(parts, func(b *bench) { b.plugin(s) })
	}
	return parts
}

// pluginBench runs the plugin's commands on a Ring that is at rest.
type pluginBench struct {
	*bench
	population
	binary, ringFile string
}

func (b *bench) plugin(s population) {
	p := &pluginBench{b, s, must(testbed.Build(b.ctx, "./cmd/kubectl-signet")), filepath.Join(b.Dir, "ring.yaml")}
	check(os.WriteFile(p.ringFile, []byte(s.manifest()), 0o600))
	b.fill(s)
	server := b.startServer()
	must(b.Kubectl(b.ctx, "", "apply", "-f", p.ringFile))
	b.awaitCondition(v1alpha1.ConditionBackfilled)
	ctx, stopMembers := context.WithCancel(b.ctx)
	defer stopMembers()
	b.keepMembers(ctx, s.members)

	p.commandsThatList()
	p.planFromFiles()
	p.commandsWithoutLists()
	// A server would take the stamps off too, and so do a part of cleanup's work.
	check(server.Stop())
	p.cleanup()
}

func (p *pluginBench) commandsThatList() {
	configMaps, secrets, namespaces := core("configmaps"), core("secrets"), core("namespaces")
	objects := strconv.Itoa(p.objects())
	newRing := strings.Replace(p.manifest(), "name: "+ringName, "name: new", 1)
	check(os.WriteFile(filepath.Join(p.Dir, "new-ring.yaml"), []byte(newRing), 0o600))
	p.compare(p.lists("", namespaces, configMaps, secrets),
		command{line: "status -o json", want: `"stamped": ` + objects},
		command{line: "check", want: objects + " objects in scope"},
		command{line: "plan -o json -f ring.yaml", want: `"inScope": ` + objects},
		command{line: "plan -o json -f new-ring.yaml", want: `"gainStamp": ` + objects})
	stamped := fmt.Sprint(p.objects()/2, " objects of configmaps")
	p.compare(p.lists("", p.servedResources()...),
		command{line: "suggest configmaps", want: "resource: secrets"},
		command{line: "cleanup --all --dry-run", want: stamped})
	p.compare(p.lists("", configMaps, secrets), command{line: "cleanup bench --dry-run", want: stamped})

	namespace, root := p.namespace(0), "configmap/"+p.objectName(0, 0)
	dependents := p.lists(namespace, secrets)
	if p.isDeep() {
		dependents = p.lists(namespace, configMaps, secrets)
	}
	p.compare(dependents, command{line: "explain " + root + " -n " + namespace, want: p.objectName(0, p.depth-1)})
	p.compare(p.lists(namespace, configMaps),
		command{line: "__complete explain -n " + namespace + " configmap/", want: root})
	p.compare(p.lists("", namespaces), command{line: "__complete status -n tenant-", want: namespace})
}

func (p *pluginBench) planFromFiles() {
	file := must(os.Create(filepath.Join(p.Dir, "objects.json")))
	out := bufio.NewWriter(file)
	encoder := json.NewEncoder(out)
	for family := range p.roots {
		if family%p.rootsPerNamespace == 0 {
			check(encoder.Encode(corev1.Namespace{
				TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
				ObjectMeta: metav1.ObjectMeta{Name: p.namespace(family), Labels: map[string]string{"bench": "ring"}},
			}))
		}
		var owner client.Object
		for level := range p.depth {
			owner = p.object(family, level, owner)
			check(encoder.Encode(owner))
		}
	}
	check(out.Flush())
	check(file.Close())
	p.compare(p.kubectl("label --local", "-o name -f objects.json a=b", p.objectName(p.roots-1, 0)),
		command{line: "plan -o json -f ring.yaml --objects objects.json", want: fmt.Sprint(`"inScope": `, p.objects())})
}

func (p *pluginBench) commandsWithoutLists() {
	oneRead := p.kubectl("get", "ring "+ringName, ringName)
	object, member := "configmap/"+p.objectName(0, 0)+" -n "+p.namespace(0), memberName(0)
	p.compare(oneRead, command{line: "rbac -f ring.yaml", want: "kind: ClusterRole"})
	p.compare(oneRead, command{line: "__complete cordon member-", want: member})
	p.compare(oneRead,
		command{line: "cordon " + member, want: "is cordoned"}, command{line: "uncordon " + member, want: "is uncordoned"})
	writes := 0
	oneWrite := leastWork{"`kubectl label`", func() {
		writes++ // A label that stays the same is not written.
		p.execute(p.KubectlPath(), command{fmt.Sprint("label --overwrite ", object, " writes=", writes), "labeled"})
	}}
	// The wait for the holder is left out, because it is the member's time.
	p.compare(oneWrite, command{line: "quarantine --timeout=0 " + object, want: "is in quarantine"},
		command{line: "release " + object, want: "is released"})
}

// cleanup can run only once. Its baseline then patches a sample of the objects, and is scaled up to all.
func (p *pluginBench) cleanup() {
	const largestSample = 20_000
	c := command{line: "cleanup bench --yes", want: "Deleted Ring bench"}
	ours := p.execute(p.binary, c)
	sample := min(p.objects(), largestSample)
	patch := client.RawPatch(types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"labels":{%q:"0"}}}`, v1alpha1.PartitionLabel(ringName)))
	took := testbed.Timed(func() {
		inParallel(sample, func(i int) error {
			family, level := i/p.depth, i%p.depth
			obj := &metav1.PartialObjectMetadata{
				TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: kindAt(level)},
				ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace(family), Name: p.objectName(family, level)},
			}
			return p.Client.Patch(p.ctx, obj, patch)
		})
	})
	p.report(c, ours, "a loop of patches", took*time.Duration(p.objects())/time.Duration(sample))
}
