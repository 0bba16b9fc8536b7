package cli

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/progress"
)

// fallbackServer is the address that client-go uses when no cluster is configured.
const fallbackServer = "http://localhost:8080"

// plugin holds the streams and flags that the commands share.
type plugin struct {
	genericiooptions.IOStreams
	config          *genericclioptions.ConfigFlags
	serverNamespace string
	// progress has to be cleared before anything else is written.
	progress *progress.Line
}

func (p *plugin) connect(ctx context.Context) (*cluster.Cluster, error) {
	config, err := p.config.ToRESTConfig()
	if clientcmd.IsEmptyConfig(err) || (err == nil && config.Host == fallbackServer && !p.fallbackServerIsConfigured()) {
		return nil, errNoCluster
	}
	if err != nil {
		return nil, fmt.Errorf(
			"reading the kubeconfig: %w\nCheck --kubeconfig and --context; kubectl config get-contexts lists the contexts", err,
		)
	}
	c, err := cluster.Connect(ctx, config, p.serverNamespace)
	if err != nil {
		return nil, err
	}
	c.Objects.OnPage = p.showList
	return c, nil
}

func (p *plugin) showList(list objects.ListProgress) {
	switch {
	case list.Remaining > 0:
		p.progress.Working("Reading %s: %d of %d", list.Resource, list.Read, list.Read+list.Remaining)
	case list.Read > 0:
		p.progress.Working("Reading %s: %d", list.Resource, list.Read)
	default:
		p.progress.Working("Reading %s", list.Resource)
	}
}

func (p *plugin) fallbackServerIsConfigured() bool {
	raw, _ := p.config.ToRawKubeConfigLoader().RawConfig() // The caller has just loaded the kubeconfig without an error.
	for _, c := range raw.Clusters {
		if c.Server == fallbackServer {
			return true
		}
	}
	return *p.config.APIServer != ""
}

// namespace returns the namespace of -n or of the current context. It works without a kubeconfig.
func (p *plugin) namespace() string {
	if namespace, _, err := p.config.ToRawKubeConfigLoader().Namespace(); err == nil {
		return namespace
	}
	return cmp.Or(*p.config.Namespace, metav1.NamespaceDefault)
}
