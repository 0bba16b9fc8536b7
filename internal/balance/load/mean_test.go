package load_test

import (
	"testing"

	"github.com/signet-k8s/signet/internal/balance/load"
)

func TestMeanAllowsForWeights(t *testing.T) {
	var mean load.Mean
	if got := mean.Ratio(0, 1); got != 0 {
		t.Errorf("with no load, the ratio is %g", got)
	}
	mean.Add(30, 3)
	mean.Add(50, 0)
	if heavy, unweighted := mean.Ratio(30, 3), mean.Ratio(50, 0); heavy != 0.5 || unweighted != 2.5 {
		t.Errorf("the ratios are %g and %g, want 0.5 and 2.5", heavy, unweighted)
	}
}
