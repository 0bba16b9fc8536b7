package callstack

import "testing"

func isMarkedAt(depth int) bool {
	if depth == 0 {
		return IsMarked()
	}
	return isMarkedAt(depth - 1)
}

func TestIsMarked(t *testing.T) {
	for _, depth := range []int{0, 60, 64, 500} {
		var inside bool
		Mark(func() { inside = isMarkedAt(depth) })
		if outside := isMarkedAt(depth); !inside || outside {
			t.Errorf("%d calls deep: %t inside Mark, and %t outside", depth, inside, outside)
		}
	}
}
