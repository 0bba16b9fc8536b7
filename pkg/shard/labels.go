package shard

import (
	"maps"
	"strings"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// WithoutStamps returns a copy of labels without Signet's. The member's client leaves stamps out of
// Pod templates and selectors by itself. Use this where a controller hashes or compares labels that it has copied.
// It leaves out every key under signet.dev, including signet.dev/paused.
func WithoutStamps(labels map[string]string) map[string]string {
	kept := maps.Clone(labels)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		prefix, _, qualified := strings.Cut(key, "/")
		return qualified && (prefix == v1alpha1.Domain || strings.HasSuffix(prefix, "."+v1alpha1.Domain))
	})
	return kept
}
