package builtin

import (
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/signet-k8s/signet/internal/member"
)

// serverManager is the manager on which shard.New makes a member of a Builtin ring.
type serverManager struct {
	manager.Manager
	namespace        string
	leaseAnnotations func() map[string]string
}

var _ member.Server = serverManager{}

func (m serverManager) Builtin() member.Builtin {
	return member.Builtin{Namespace: m.namespace, LeaseAnnotations: m.leaseAnnotations}
}
