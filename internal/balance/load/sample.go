package load

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Sample returns the name of an object as Report.Samples has it.
func Sample(kind schema.GroupKind, name types.NamespacedName) string {
	return kind.String() + "/" + name.String()
}

// ParseSample reads what Sample returns.
func ParseSample(sample string) (schema.GroupKind, types.NamespacedName) {
	kind, rest, _ := strings.Cut(sample, "/")
	namespace, name, _ := strings.Cut(rest, "/")
	return schema.ParseGroupKind(kind), types.NamespacedName{Namespace: namespace, Name: name}
}
