package main

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/controller-manager/pkg/informerfactory"
	"k8s.io/kubernetes/pkg/controller/clusterroleaggregation"
	"k8s.io/kubernetes/pkg/controller/deployment"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"
	"k8s.io/kubernetes/pkg/controller/namespace"
	"k8s.io/kubernetes/pkg/controller/replicaset"
)

const (
	workers = 5
	// discoveryPeriod is how often kube-controller-manager's garbage collector looks for new resources.
	discoveryPeriod = 30 * time.Second
	namespaceResync = 5 * time.Minute
)

// manager holds the clients and the informers that the controllers share.
type manager struct {
	client   kubernetes.Interface
	metadata metadata.Interface
	typed    informers.SharedInformerFactory
	// informers has the typed informers, and metadata-only ones for all other resources.
	informers        informerfactory.InformerFactory
	informersStarted chan struct{}
}

func newManager(config *rest.Config) (*manager, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	metadataClient, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	typed := informers.NewSharedInformerFactory(client, 0)
	untyped := metadatainformer.NewSharedInformerFactory(metadataClient, 0)
	return &manager{
		client: client, metadata: metadataClient, typed: typed,
		informers: informerfactory.NewInformerFactory(typed, untyped), informersStarted: make(chan struct{}),
	}, nil
}

// start runs a controller in the background. The names are kube-controller-manager's.
func (m *manager) start(ctx context.Context, name string) error {
	apps, core := m.typed.Apps().V1(), m.typed.Core().V1()
	switch name {
	case "deployment":
		c, err := deployment.NewDeploymentController(ctx, apps.Deployments(), apps.ReplicaSets(), core.Pods(), m.client)
		if err != nil {
			return err
		}
		go c.Run(ctx, workers)
	case "replicaset":
		c := replicaset.NewReplicaSetController(ctx, apps.ReplicaSets(), core.Pods(), m.client, replicaset.BurstReplicas)
		go c.Run(ctx, workers)
	case "namespace":
		c := namespace.NewNamespaceController(ctx, m.client, m.metadata,
			m.client.Discovery().ServerPreferredNamespacedResources, core.Namespaces(), namespaceResync,
			corev1.FinalizerKubernetes)
		go c.Run(ctx, workers)
	case "clusterrole-aggregation":
		c := clusterroleaggregation.NewClusterRoleAggregation(m.typed.Rbac().V1().ClusterRoles(), m.client.RbacV1())
		go c.Run(ctx, workers)
	case "garbagecollector":
		mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(m.client.Discovery()))
		c, err := garbagecollector.NewGarbageCollector(ctx, m.client, m.metadata, mapper,
			garbagecollector.DefaultIgnoredResources(), m.informers, m.informersStarted)
		if err != nil {
			return err
		}
		go c.Run(ctx, workers, discoveryPeriod)
		go c.Sync(ctx, m.client.Discovery(), discoveryPeriod)
	default:
		return errors.New("only the real kube-controller-manager has it")
	}
	return nil
}

func (m *manager) startInformers(ctx context.Context) {
	m.informers.Start(ctx.Done())
	close(m.informersStarted)
}
