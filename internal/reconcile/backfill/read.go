package backfill

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	allNamespaces = metav1.NamespaceAll
	// requestTimeout keeps a request that is never answered from taking a worker for good.
	requestTimeout = 30 * time.Second
)

// get reads an object, and returns nil if it does not exist.
func get(ctx context.Context, from *objects.Client, id stamp.ID) (*stamp.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return from.Get(ctx, id)
}

func namespaceMetadata() *metav1.PartialObjectMetadata {
	namespace := &metav1.PartialObjectMetadata{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	return namespace
}
