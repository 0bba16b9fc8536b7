package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/stamp"
)

var namespaces = &stamp.Resource{Mapping: stamp.Mapping{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("namespaces"), Kind: "Namespace"}}

// Source lists a cluster's objects. It implements scan.Source.
type Source struct {
	cluster   *Cluster
	namespace string
}

// Source returns the objects in one namespace, or in all if it is empty, and the cluster-scoped ones.
func (c *Cluster) Source(namespace string) Source { return Source{c, namespace} }

// Each visits the objects of a resource, a page at a time.
func (s Source) Each(ctx context.Context, res *stamp.Resource, visit func(*stamp.Object) error) error {
	if err := s.cluster.Objects.Each(ctx, res, s.namespace, "", visit); err != nil {
		return fmt.Errorf("listing %s: %w", res.GroupResource(), err)
	}
	return nil
}

// NamespaceLabels returns a look-up of namespaces' labels.
func (s Source) NamespaceLabels(ctx context.Context, _ *metav1.LabelSelector) (func(name string) map[string]string, error) {
	labels := map[string]map[string]string{}
	lookUp := func(name string) map[string]string { return labels[name] }
	if s.namespace == "" {
		return lookUp, s.Each(ctx, namespaces, func(namespace *stamp.Object) error {
			labels[namespace.Name] = namespace.Labels
			return nil
		})
	}
	namespace, err := s.cluster.Objects.Get(ctx, namespaces, types.NamespacedName{Name: s.namespace})
	if err != nil {
		return nil, fmt.Errorf("reading namespace %s: %w", s.namespace, err)
	}
	if namespace == nil {
		return nil, fmt.Errorf("there is no namespace %q", s.namespace)
	}
	labels[s.namespace] = namespace.Labels
	return lookUp, nil
}
