package testbed

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
)

// Restartable is etcd or the API server, as envtest runs it.
type Restartable interface {
	Start() error
	Stop() error
}

// Halt sends SIGTERM. At its timeout envtest kills the process and reports an error, so the second
// call is the one that tells whether it has gone.
func Halt(part Restartable) error {
	if part.Stop() == nil {
		return nil
	}
	time.Sleep(time.Second / 2)
	return part.Stop()
}

// SnapshotEtcd returns a copy of etcd's data folder. etcd is stopped while it is made.
func (c *Cluster) SnapshotEtcd() (snapshot string, _ error) {
	etcd := c.Env.ControlPlane.Etcd
	snapshot, err := os.MkdirTemp(c.Dir, "snapshot-")
	if err != nil {
		return "", err
	}
	if err := Halt(etcd); err != nil {
		return "", err
	}
	return snapshot, errors.Join(os.CopyFS(snapshot, os.DirFS(etcd.DataDir)), etcd.Start())
}

// RestoreEtcd stops the API server, runs etcd on a snapshot, and starts the API server again. With bump, it first takes
// the revision past the lost ones and compacts, as etcdutl's --bump-revision and --mark-compacted do.
// It restarts kube-controller-manager too, whose garbage collector would otherwise watch from a lost revision.
func (c *Cluster) RestoreEtcd(ctx context.Context, snapshot string, bump bool) error {
	etcd, apiServer := c.Env.ControlPlane.Etcd, c.Env.ControlPlane.GetAPIServer()
	c.controllerManager.Kill()
	if err := Halt(apiServer); err != nil {
		return err
	}
	lost, err := c.AdvanceEtcd(ctx, 1)
	if err := errors.Join(err, Halt(etcd)); err != nil {
		return err
	}
	etcd.DataDir = snapshot
	if err := etcd.Start(); err != nil {
		return err
	}
	revision, err := c.AdvanceEtcd(ctx, 1)
	if err == nil && revision >= lost {
		err = fmt.Errorf("the restore took etcd from revision %d to %d, which is not back", lost, revision)
	}
	if err == nil && bump {
		revision, err = c.AdvanceEtcd(ctx, lost-revision+1)
	}
	if err == nil && bump {
		_, err = c.callEtcd(ctx, "compaction", map[string]any{"revision": revision})
	}
	return errors.Join(err, apiServer.Start(), c.startControllerManager())
}

// AdvanceEtcd makes writes that Kubernetes does not see, and returns the revision of the last.
func (c *Cluster) AdvanceEtcd(ctx context.Context, writes int64) (revision int64, _ error) {
	put := func() (int64, error) { return c.callEtcd(ctx, "put", map[string]any{"key": []byte("/testbed/filler")}) }
	var group errgroup.Group
	group.SetLimit(etcdWriters)
	for range writes - 1 {
		group.Go(func() error {
			_, err := put()
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	return put()
}

// etcdWriters lets etcd batch the writes. One at a time, a few thousand take minutes on a busy machine.
const etcdWriters = 64

var etcdClient = &http.Client{
	Transport: &http.Transport{MaxIdleConnsPerHost: etcdWriters, IdleConnTimeout: time.Second},
}

// callEtcd uses etcd's JSON gateway, which spares the module a dependency on its client.
func (c *Cluster) callEtcd(ctx context.Context, method string, arguments map[string]any) (revision int64, _ error) {
	body, err := json.Marshal(arguments)
	if err != nil {
		return 0, err
	}
	url := c.Env.ControlPlane.Etcd.URL.JoinPath("v3/kv", method).String()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	response, err := etcdClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("%s: %s", url, response.Status)
	}
	var answer struct {
		Header struct {
			Revision int64 `json:"revision,string"`
		} `json:"header"`
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer.Header.Revision, err
}
