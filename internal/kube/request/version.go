package request

import "k8s.io/apimachinery/pkg/util/resourceversion"

// Newer reports whether resourceVersion a is known to be later than b.
func Newer(a, b string) bool {
	if a == "" {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// Ordered reports whether a resourceVersion can be compared with others. An aggregated API's need not be.
func Ordered(version string) bool {
	_, err := resourceversion.CompareResourceVersion(version, version)
	return err == nil
}
