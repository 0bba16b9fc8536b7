package stamp

import (
	"maps"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// sorted shows an object to CEL with the keys of each map in order. In Go's random order, an expression that
// goes through a map would give one object different keys.
type sorted struct{}

// NativeToValue implements types.Adapter.
func (s sorted) NativeToValue(value any) ref.Val {
	switch value := value.(type) {
	case map[string]any:
		return sortedMap[any]{types.NewStringInterfaceMap(s, value), value}
	case map[string]string:
		return sortedMap[string]{types.NewStringStringMap(s, value), value}
	case []any, []map[string]any:
		return types.NewDynamicList(s, value)
	default:
		return types.DefaultTypeAdapter.NativeToValue(value)
	}
}

type sortedMap[V any] struct {
	traits.Mapper
	entries map[string]V
}

func (m sortedMap[V]) Iterator() traits.Iterator {
	return types.NewStringList(types.DefaultTypeAdapter, slices.Sorted(maps.Keys(m.entries))).Iterator()
}

// IsZeroValue is for optional.ofNonZeroValue.
func (m sortedMap[V]) IsZeroValue() bool { return len(m.entries) == 0 }
