package webhook

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// A probe is a dry run of a patch that labels the Ring. The webhook answers by taking the label off.
const (
	probeLabel = v1alpha1.Domain + "/probe"
	probeName  = "probe." + v1alpha1.Domain
)

var (
	probeResource = v1alpha1.GroupVersion.WithResource("rings")
	probeAnswer   = []byte(`[{"op":"remove","path":"/metadata/labels/` + strings.ReplaceAll(probeLabel, "/", "~1") + `"}]`)
)

// Probe returns these errors when the webhook is unreachable. Any other error means that it could not tell.
var (
	ErrCallFailed = errors.New("the API server cannot call the webhook")
	ErrNotCalled  = errors.New("the API server does not call the webhook")
)

// Probe sends a request through the API server to a Ring's webhook and back. Nothing is stored.
func Probe(ctx context.Context, c client.Writer, ring string) error {
	answer := &v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: ring}}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, probeLabel, ring)
	switch err := c.Patch(ctx, answer, client.RawPatch(types.MergePatchType, patch), client.DryRunAll); {
	case err != nil && strings.Contains(err.Error(), probeName):
		return fmt.Errorf("%w: %w", ErrCallFailed, err)
	case err == nil && answer.Labels[probeLabel] != "":
		return ErrNotCalled
	default:
		return err
	}
}
