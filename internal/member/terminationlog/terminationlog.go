// Package terminationlog keeps a process's Leases and reconciles in its container's termination log. The kubelet
// reports that file when the container ends, however it ends.
package terminationlog

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/lease/activity"
)

const (
	// The kubelet reports 4 KB of the file, and less in a Pod with more than three containers.
	maxLeases, maxWorkBytes = 8, 1400
)

// Log is the part of one file that the members of this process share. It follows whatever the file had before.
type Log struct {
	mu     sync.Mutex
	file   *os.File
	offset int64
	leases []lease
	// text is what was last written.
	text bytes.Buffer
}

type lease struct {
	name, work string
	namesWork  bool
}

var (
	opening sync.Mutex
	logs    = map[string]*Log{}
)

// Open returns nil if there is no such file. The kubelet makes it, and one that this process made would never be read.
func Open(path string) (*Log, error) {
	opening.Lock()
	defer opening.Unlock()
	if log := logs[path]; log != nil {
		return log, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	offset, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	logs[path] = &Log{file: file, offset: offset}
	return logs[path], nil
}

// AddLease names a Lease. namesWork is whether its member calls SetWork.
func (l *Log) AddLease(name string, namesWork bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The newest comes first, because the kubelet cuts off the end.
	l.leases = slices.Insert(l.leases, 0, lease{name: name, namesWork: namesWork})
	l.leases = l.leases[:min(len(l.leases), maxLeases)]
	return l.write()
}

// SetWork names as many of a member's reconciles as fit, from the first on.
func (l *Log) SetWork(leaseName string, work []activity.Work) error {
	text := activity.EncodeWork(work)
	for len(text) > maxWorkBytes {
		work = work[:min(len(work), activity.MaxWork)*maxWorkBytes/len(text)]
		text = activity.EncodeWork(work)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.leases {
		if l.leases[i].name == leaseName {
			l.leases[i].work = text
		}
	}
	return l.write()
}

// write replaces the text in one system call, so that a crash leaves the old text or the new.
func (l *Log) write() error {
	length := l.text.Len()
	l.text.Reset()
	// The kubelet may put text of its own before the file's, and each line must stand alone.
	l.text.WriteByte('\n')
	for _, lease := range l.leases {
		l.text.WriteString(v1alpha1.TerminationLine(lease.name) + "\n")
	}
	for _, lease := range l.leases {
		if lease.namesWork {
			l.text.WriteString(v1alpha1.WorkLine(lease.name, cmp.Or(lease.work, "[]")) + "\n")
		}
	}
	l.text.Write(bytes.Repeat([]byte{' '}, max(length-l.text.Len(), 0)))
	_, err := l.file.WriteAt(l.text.Bytes(), l.offset)
	return err
}
