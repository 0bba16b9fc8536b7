//go:build bench

package main

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const largeObjects, largeBytes = 120, 500_000

type encoding struct{ name, contentType string }

var encodings = []encoding{{"JSON", runtime.ContentTypeJSON}, {"protobuf", runtime.ContentTypeProtobuf}}

// launcherCosts measures the time and the memory that the launcher adds to a controller's.
func (b *bench) launcherCosts(roots int) {
	l := &launched{deployment: b.newDeployment(roots)}
	l.editDuring(l.proxyTimes)
	l.editDuring(func() { l.memory("objects of 1 KB") })

	large := min(largeObjects, roots)
	patch := client.RawPatch(types.MergePatchType,
		fmt.Appendf(nil, `{"data":{"large":%q}}`, strings.Repeat("v", largeBytes)))
	inParallel(large, func(i int) error {
		return b.Client.Patch(b.ctx, &corev1.ConfigMap{ObjectMeta: objectMeta(i)}, patch)
	})
	l.editDuring(func() { l.memory(fmt.Sprintf("%d of the objects at %d KB", large, largeBytes/1000)) })
}

// memory follows a launcher that starts with every partition, loses half, and gains them again. It forgets on a loss,
// because only then must it know the objects of its share.
func (l *launched) memory(objects string) {
	for _, e := range encodings {
		with := launch{onLoss: forgetOnLoss, contentType: e.contentType}
		r := l.join(with)
		l.awaitEvenPasses()
		atStart := r.peakMemory()
		other := l.join(with)
		l.awaitEvenPasses()
		l.leave(other)
		l.awaitEvenPasses()
		check(unless(r.starts == 1, "the child was started %d times, so it did not forget and gain", r.starts))
		l.reportMemory(fmt.Sprintf("The launcher's peak memory at its start, %s, %s", objects, e.name), atStart)
		l.reportMemory("The same after a loss and a gain", r.peakMemory())
		l.leaveAll()
	}
}

// peakMemory counts the watchdog's own pages. Its others are those of the binary, which count for the launcher.
func (r *replica) peakMemory() float64 {
	return peakResident(r.PID()) + memoryOf(r.watchdog, "RssAnon")
}

func (l *launched) reportMemory(name string, bytes float64) {
	const fixed, forEachObject = 50 * mebibyte, 300
	roots := len(l.partitionOf)
	limit := float64(fixed + forEachObject*(roots+roots/rootsPerDependent))
	l.add(row{name: name, measured: mebibytes(bytes), target: "under " + mebibytes(limit), met: bytes < limit})
}
