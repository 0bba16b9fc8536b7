package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/manifest"
)

// fallbackServer is where client-go goes when nothing names a cluster.
const fallbackServer = "http://localhost:8080"

// plugin is what the commands share.
type plugin struct {
	genericiooptions.IOStreams
	config          *genericclioptions.ConfigFlags
	serverNamespace string
}

func (p *plugin) addServerNamespaceFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.serverNamespace, "server-namespace", "",
		"The Signet server's namespace, which is never in scope. The default is read from its webhooks or its Lease, or else is "+cluster.DefaultServerNamespace+".")
	completeFlag(cmd, "server-namespace", p.completeNamespaces)
}

func (p *plugin) connect(ctx context.Context) (*cluster.Cluster, error) {
	config, err := p.config.ToRESTConfig()
	if clientcmd.IsEmptyConfig(err) || (err == nil && config.Host == fallbackServer && !p.namesFallbackServer()) {
		return nil, errNoCluster
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w\nCheck --kubeconfig and --context; kubectl config get-contexts lists the contexts", err)
	}
	return cluster.Connect(ctx, config, p.serverNamespace)
}

func (p *plugin) namesFallbackServer() bool {
	raw, _ := p.config.ToRawKubeConfigLoader().RawConfig() // It has just been loaded.
	for _, c := range raw.Clusters {
		if c.Server == fallbackServer {
			return true
		}
	}
	return *p.config.APIServer != ""
}

// namespace returns that of -n or of the context. It needs no kubeconfig.
func (p *plugin) namespace() string {
	if namespace, _, err := p.config.ToRawKubeConfigLoader().Namespace(); err == nil {
		return namespace
	}
	return cmp.Or(*p.config.Namespace, metav1.NamespaceDefault)
}

// ringFiles are the flags that say where to read Rings from.
type ringFiles struct {
	manifest.Reader
	paths []string
}

func (f *ringFiles) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringSliceVarP(&f.paths, "filename", "f", nil, "A file or folder that holds the Ring, or - for standard input. May be repeated.")
	cmd.Flags().BoolVarP(&f.Recursive, "recursive", "R", false, "Read the folders within a folder too.")
	completeFlag(cmd, "filename", completeManifests)
}

// read returns the Rings, and all the documents that they came among.
func (f *ringFiles) read(cmd *cobra.Command) ([]manifest.Ring, []manifest.Document, error) {
	if len(f.paths) == 0 {
		return nil, nil, usageError(cmd, errors.New("give the Ring's file with -f"))
	}
	f.Stdin = cmd.InOrStdin()
	documents, err := f.Read(f.paths)
	if err != nil {
		return nil, nil, err
	}
	rings, err := manifest.Rings(cmd.Context(), documents)
	return rings, documents, err
}
