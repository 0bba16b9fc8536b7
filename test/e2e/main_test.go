//go:build e2e

// Package e2e tests Signet's images on a cluster with a kubelet: run make test-e2e. The cluster needs cert-manager and
// the images, and its clock must be this machine's. Each test installs Signet and removes it again.
//
// Every limit on a measured time is in a subtest named "timing". On a busy machine, pass -skip=//timing.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

var (
	kubeconfig    = flag.String("cluster", "", "The kubeconfig of the cluster to test on. It must have a single context.")
	serverImage   = flag.String("image", "localhost/signet:dev", "The image of the checkout, with a tag.")
	previousImage = flag.String("previous-image", "localhost/signet-previous:dev",
		"The image of the last release, with a tag.")
	mirrorImage = flag.String("mirror-image", "localhost/mirror:dev", "The image of examples/mirror.")
	memberImage = flag.String("member-image", "localhost/member:dev",
		"The image of test/e2e/member, with the program at /bin/member.")
)

var (
	cluster   *testbed.Cluster
	clientset *kubernetes.Clientset
)

func TestMain(m *testing.M) {
	flag.Parse()
	ctrl.SetLogger(logr.Discard())
	dir, err := os.MkdirTemp("", "signet-")
	if err == nil {
		err = connect(dir)
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

// connect also points kubectl and helm at the cluster, and puts the plugin on the PATH.
func connect(dir string) error {
	config, err := loadConfig(*kubeconfig)
	if err != nil {
		return err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	cluster = &testbed.Cluster{Config: config, Kubeconfig: *kubeconfig, Dir: dir}
	if err := v1alpha1.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	cluster.Client, err = client.NewWithWatch(config, client.Options{})
	if err != nil {
		return err
	}
	clientset, err = kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	if _, err := cluster.Client.RESTMapper().
		RESTMapping(schema.GroupKind{Group: "cert-manager.io", Kind: "Certificate"}); meta.IsNoMatchError(err) {
		return errors.New("the cluster needs cert-manager")
	} else if err != nil {
		return err
	}
	plugin, err := testbed.Build(context.Background(), "./cmd/kubectl-signet")
	if err != nil {
		return err
	}
	// Helm's variables would override the kubeconfig.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "HELM_KUBE") {
			os.Unsetenv(name)
		}
	}
	return errors.Join(os.Setenv("KUBECONFIG", *kubeconfig),
		os.Setenv("KUBECACHEDIR", filepath.Join(dir, "kubectl-cache")),
		os.Setenv("PATH", filepath.Dir(plugin)+string(os.PathListSeparator)+os.Getenv("PATH")))
}

// loadConfig refuses a file of several contexts, since only its current context could choose among them.
func loadConfig(path string) (*rest.Config, error) {
	if !filepath.IsAbs(path) {
		return nil, errors.New("name the cluster by the absolute path of its kubeconfig: make test-e2e E2E_KUBECONFIG=FILE")
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	if len(file.Contexts) != 1 {
		return nil,
			fmt.Errorf("%s has %d contexts, and must have one: write such a file with kubectl config view --minify --flatten "+
				"--context=NAME",
				path, len(file.Contexts))
	}
	return clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
}

// patience is how long anything may take. The kubelet needs up to a minute and a half to update a Secret's volume.
const patience = 4 * time.Minute

// await calls check until it returns nil.
func await(t *testing.T, check func() error) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(min(100*time.Millisecond+time.Since(start)/10, 2*time.Second)) {
		err := check()
		if err == nil {
			return
		} else if time.Since(start) > patience {
			t.Fatalf("still after %s: %v", patience, err)
		}
	}
}

// shell runs commands in the root of the checkout, and returns what they print. Clean-ups can call it.
func shell(commands string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", commands)
	cmd.Dir, cmd.WaitDelay = testbed.Path("."), time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", commands, err, out)
	}
	return string(out), err
}

// run is shell with a format, and fails the test on an error.
func run(t *testing.T, format string, args ...any) string {
	t.Helper()
	out, err := shell(fmt.Sprintf(format, args...))
	testbed.Must(t, err)
	return out
}

// awaitSuccess repeats commands until they succeed.
func awaitSuccess(t *testing.T, format string, args ...any) {
	t.Helper()
	await(t, func() error {
		_, err := shell(fmt.Sprintf(format, args...))
		return err
	})
}
