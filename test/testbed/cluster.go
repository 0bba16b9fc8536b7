// Package testbed runs a real control plane, Signet servers and other programs on loopback, for
// the tests, the benchmarks and the demo.
package testbed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Namespace is the server's namespace.
const Namespace = "signet-system"

// Options configure a Cluster.
type Options struct {
	// Bare leaves out the Ring CRD, the server's namespace and its RBAC.
	Bare bool
	// CRDs are files or folders to install at the start. The garbage collector takes up to 30
	// seconds to notice a CRD that comes later.
	CRDs []string
	// APIServerFlags are extra flags for kube-apiserver, without their dashes.
	APIServerFlags map[string]string
	// Workloads also runs the controllers of Deployments, ReplicaSets, ReplicationControllers,
	// StatefulSets, Jobs, CronJobs and disruption budgets, and PersistentVolumeClaim protection.
	Workloads bool
}

// Cluster is etcd, kube-apiserver and kube-controller-manager, with no kubelet.
// OwnerReferencesPermissionEnforcement is on.
type Cluster struct {
	// Config, Client and Kubeconfig are an administrator's. Client is uncached.
	Config     *rest.Config
	Client     client.WithWatch
	Kubeconfig string
	// Dir is a scratch folder that Stop removes.
	Dir string
	// Env gives access to the API server and etcd, to restart them.
	Env *envtest.Environment

	assets string
	// controllers are those that controllerManager runs.
	controllers       string
	controllerManager *Process

	mu        sync.Mutex
	processes []*Process
}

// Start starts a control plane. Call Stop to end it.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	assets, err := assetsDir(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "signet-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, assets: assets}
	if err := c.start(ctx, opts); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, opts Options) error {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return err
	}
	c.Env = &envtest.Environment{
		BinaryAssetsDirectory:    c.assets,
		CRDDirectoryPaths:        opts.CRDs,
		ErrorIfCRDPathMissing:    true,
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 2 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}
	if !opts.Bare {
		c.Env.CRDDirectoryPaths = append(c.Env.CRDDirectoryPaths, Path("config/crd/signet.dev_rings.yaml"))
	}
	// envtest deletes its own folders on Stop, so a restarted etcd or API server would lose its data or keys.
	c.Env.ControlPlane.Etcd = &envtest.Etcd{DataDir: filepath.Join(c.Dir, "etcd")}
	c.Env.ControlPlane.GetAPIServer().CertDir = c.Dir
	flags := c.Env.ControlPlane.GetAPIServer().Configure().
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		Set("service-cluster-ip-range", "10.0.0.0/16").
		Set("shutdown-watch-termination-grace-period", "1s").
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	for name, value := range opts.APIServerFlags {
		flags.Set(name, value)
	}

	var err error
	c.Config, err = c.Env.Start()
	if err != nil {
		return fmt.Errorf("starting the control plane: %w", err)
	}
	c.Config.QPS = -1
	c.Kubeconfig, err = c.WriteKubeconfig(c.Config)
	if err != nil {
		return err
	}
	c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	c.controllers = "garbagecollector,namespace,clusterrole-aggregation"
	if opts.Workloads {
		c.controllers += ",deployment,replicaset,replicationcontroller,statefulset,job,cronjob,disruption,pvc-protection"
	}
	if err := c.startControllerManager(); err != nil {
		return err
	}
	if opts.Bare {
		return nil
	}
	if _, err := c.Kubectl(ctx, "", "create", "namespace", Namespace); err != nil {
		return err
	}
	_, err = c.Kubectl(ctx, "", "apply", "-k", Path("config/rbac"))
	return err
}

func (c *Cluster) startControllerManager() (err error) {
	c.controllerManager, err = c.Run(filepath.Join(c.assets, "kube-controller-manager"),
		"--kubeconfig", c.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=500", "--kube-api-burst=500", "--controllers="+c.controllers)
	return err
}

// Stop ends every process of the cluster. It reports the data races that any of them logged.
func (c *Cluster) Stop() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for _, p := range c.processes {
		p.Kill()
		if log := p.Log(); strings.Contains(log, "WARNING: DATA RACE") {
			errs = append(errs, fmt.Errorf("%s logged a data race:\n%s", p.name, log))
		}
	}
	if c.Config != nil {
		errs = append(errs, c.Env.Stop())
	}
	return errors.Join(append(errs, os.RemoveAll(c.Dir))...)
}

// KubectlPath returns the path of the kubectl binary.
func (c *Cluster) KubectlPath() string { return filepath.Join(c.assets, "kubectl") }

// Kubectl runs kubectl as the administrator. It returns standard output followed by standard error.
func (c *Cluster) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, c.KubectlPath(), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+filepath.Join(c.Dir, "kubectl-cache"))
	cmd.Stdin = strings.NewReader(stdin)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	out := stdout.String() + stderr.String()
	if err != nil {
		return out, fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return out, nil
}
