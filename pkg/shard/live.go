package shard

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/notfound"
)

// liveReader makes the uncached reads that a guard needs before it can call its reconciler.
type liveReader struct {
	reader client.Reader
	kind   schema.GroupVersionKind

	failed   failures
	lastRead atomic.Pointer[types.NamespacedName]
}

// get returns nil if the object does not exist.
func (r *liveReader) get(ctx context.Context, name types.NamespacedName) (*metav1.PartialObjectMetadata, error) {
	reading, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	r.lastRead.Store(&name)
	began, obj := time.Now(), &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(r.kind)
	err := r.reader.Get(reading, name, obj)
	if notfound.Object(err, name.Name) {
		obj, err = nil, nil
	}
	if ctx.Err() == nil {
		r.failed.record("get a "+r.kind.GroupKind().String(), began, err)
	}
	return obj, err
}

// recheck repeats the last read if it failed.
func (r *liveReader) recheck(ctx context.Context) {
	if len(r.failed.current()) > 0 {
		_, _ = r.get(ctx, *r.lastRead.Load()) // Only the record of its outcome is wanted.
	}
}

// liveReaders are those of a member's guards.
type liveReaders struct {
	mu      sync.Mutex
	readers []*liveReader
}

func (l *liveReaders) add(reader client.Reader, kind schema.GroupVersionKind) *liveReader {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &liveReader{reader: reader, kind: kind}
	l.readers = append(l.readers, r)
	return r
}

func (l *liveReaders) all() []*liveReader {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.readers)
}
