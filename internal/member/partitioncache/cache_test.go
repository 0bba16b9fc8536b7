package partitioncache

import (
	"strings"
	"testing"

	"k8s.io/client-go/features"
	featurestesting "k8s.io/client-go/features/testing"
	"k8s.io/client-go/rest"
)

func TestInformersThatDropMarkersAreRefused(t *testing.T) {
	featurestesting.SetFeatureDuringTest(t, features.InOrderInformers, false)
	_, err := New(&rest.Config{}, Options{})
	if err == nil || !strings.Contains(err.Error(), "KUBE_FEATURE_InOrderInformers") {
		t.Errorf("got %v, want an error that names the variable", err)
	}
}
