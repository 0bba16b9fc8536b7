// Command demo shows Signet at work on a control plane of its own, on loopback.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/test/testbed"
)

func main() {
	up := flag.Bool("up", false, "Leave the control plane, the server and the sample app running until interrupted.")
	flag.Parse()
	ctrl.SetLogger(logr.Discard())
	if err := run(*up); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(up bool) (err error) {
	// A closed terminal or pipe must not leave the control plane behind.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()

	s := &stage{ctx: ctx}
	s.heading("Starting etcd, kube-apiserver, kube-controller-manager and Signet")
	cluster, err := testbed.Start(ctx, testbed.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	server, err := cluster.StartServer(ctx, "--log-format=text")
	if err != nil {
		return err
	}

	pluginDir, err := installPlugin(ctx)
	if err != nil {
		return err
	}

	s.cluster = cluster
	s.stampApp()
	if up && s.err == nil {
		fmt.Printf("\nSignet is running. In another terminal:\n\n  export KUBECONFIG=%s\n  export PATH=%s:%s:$PATH\n\nIts "+
			"log is %s. Press Ctrl-C to stop.\n",
			cluster.Kubeconfig, pluginDir, filepath.Dir(cluster.KubectlPath()), server.LogPath())
		select {
		case <-ctx.Done():
			return nil
		case <-server.Done():
			return fmt.Errorf("the server exited:\n%s", server.Log())
		}
	}
	s.deleteApp()
	s.shardMirror()
	s.evenOutTenant()
	s.scaleUnchangedController()
	s.quarantineTask()
	s.heading("Done; stopping everything")
	return s.err
}

// installPlugin builds the plugin into a folder in which the demo's kubectl then finds it.
func installPlugin(ctx context.Context) (dir string, err error) {
	plugin, err := testbed.Build(ctx, "./cmd/kubectl-signet")
	if err != nil {
		return "", err
	}
	dir = filepath.Dir(plugin)
	if err := os.Symlink(filepath.Base(plugin), filepath.Join(dir, "kubectl_complete-signet")); err != nil &&
		!os.IsExist(err) {
		return "", err
	}
	return dir, os.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
}
