package equivalence_test

import (
	"bytes"
	"io"
	"maps"
	"path"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/signet-k8s/signet/test/testbed"
)

const serverUser = "system:serviceaccount:" + testbed.Namespace + ":signet-server"

// write is a sort of request: who did what to which object.
type write struct{ user, verb, object string }

// writes counts requests, including those that failed or changed nothing, which no watch shows.
type writes map[write]int

func (w writes) total() (server, others int) {
	for request, n := range w {
		if request.user == serverUser {
			server += n
		} else {
			others += n
		}
	}
	return server, others
}

// auditLog follows the API server's audit log.
type auditLog struct {
	mu          sync.Mutex
	file        io.Reader
	unread      bytes.Buffer
	byNamespace map[string]writes
}

func newAuditLog(file io.Reader) *auditLog {
	return &auditLog{file: file, byNamespace: map[string]writes{}}
}

// writes returns the write requests in a namespace so far.
func (a *auditLog) writes(namespace string) (writes, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, err := a.unread.ReadFrom(a.file); err != nil {
		return nil, err
	}
	// The last line may be only partly written.
	whole := a.unread.Next(bytes.LastIndexByte(a.unread.Bytes(), '\n') + 1)
	for line := range strings.Lines(string(whole)) {
		ref := gjson.Get(line, "objectRef")
		in := ref.Get("namespace").Str
		if a.byNamespace[in] == nil {
			a.byNamespace[in] = writes{}
		}
		object := path.Join(ref.Get("resource").Str, ref.Get("name").Str, ref.Get("subresource").Str)
		a.byNamespace[in][write{gjson.Get(line, "user.username").Str, gjson.Get(line, "verb").Str, object}]++
	}
	return maps.Clone(a.byNamespace[namespace]), nil
}
