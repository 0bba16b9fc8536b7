package assign

import (
	"math"
	"slices"
)

const (
	// An estimate keeps at most this many samples, which bounds how far it lags behind a change that noise hides.
	maxSamples = 20
	// Two runs of samples whose means are this many standard errors apart are different loads. It is high because
	// every place in every partition's samples is tried in every round.
	shiftErrors = 5.5
	// A shift is final once this many samples have followed it. Until then it may turn out to have been noise.
	finalSamples = 8
	// Each sample that follows a shift divides the doubt about it by this much.
	doubtDecay = 3
)

// estimate averages a load over the rounds since it last shifted.
type estimate struct {
	// samples has one for each round, the latest last. Histories share it, so it is never changed.
	samples []float64
	// averaged counts the samples in the mean. variance is that of the mean.
	averaged       int
	mean, variance float64
}

func (e estimate) measured() bool { return len(e.samples) > 0 }

// with adds a sample, and averages no more than limit of them.
func (e estimate) with(sample float64, limit int) estimate {
	all := slices.Concat(e.samples[max(0, len(e.samples)+1-maxSamples):], []float64{sample})
	// The first sample may cover only a few seconds, and the one with a shift has some of the old load in it.
	// Neither is averaged.
	before, since := sums{}, all[1:]
	for rest, at := all, shiftIn(all); at > 0; at = shiftIn(rest) {
		before, rest = sumsOf(rest[:at]), rest[at+1:]
		if since = rest; len(since) >= finalSamples {
			all = all[len(all)-len(since)-1:]
		}
	}
	if len(since) == 0 {
		return estimate{samples: all, mean: sample, variance: square(sample - before.mean())}
	}
	current, averaged := sumsOf(since), sumsOf(since[max(0, len(since)-limit):])
	noise := current.variance() * caution(current.count-1)
	if len(since) == 1 {
		noise = square(sample - all[len(all)-2])
	}
	// A few samples can agree by chance, so the noise from before still counts, as far as the load has not fallen.
	if before.mean() > 0 {
		noise = max(noise, before.variance()*min(1, current.mean()/before.mean()))
	}
	doubt := (current.mean() - before.mean()) / math.Pow(doubtDecay, current.count)
	return estimate{samples: all, averaged: int(averaged.count), mean: averaged.mean(), variance: noise/averaged.count + square(doubt)}
}

// shiftIn returns the index of the sample during which the load most likely shifted, or 0 if noise explains them all.
func shiftIn(samples []float64) (at int) {
	all, before := sumsOf(samples), sums{}
	unexplained := all.scatter()
	for i := 1; i < len(samples); i++ {
		before = before.plus(samples[i-1])
		scatter := before.scatter()
		if after := all.minus(before.plus(samples[i])); after.count > 0 {
			low, high := min(before.mean(), after.mean()), max(before.mean(), after.mean())
			scatter += after.scatter() + square(max(0, low-samples[i], samples[i]-high))
		}
		if scatter < unexplained {
			at, unexplained = i, scatter
		}
	}
	freedom := all.count - 3 // The two means and the sample between them have been fitted.
	if freedom < 1 || all.scatter()-unexplained <= square(shiftErrors)*caution(freedom)*unexplained/freedom {
		return 0
	}
	return at
}

// caution enlarges a variance that was measured with few degrees of freedom, much as Student's t does.
func caution(freedom float64) float64 { return 1 + 2/max(freedom, 1) }

func square(x float64) float64 { return x * x }

// sums describe a run of samples.
type sums struct{ count, total, squares float64 }

func sumsOf(samples []float64) (s sums) {
	for _, sample := range samples {
		s = s.plus(sample)
	}
	return s
}

func (s sums) plus(sample float64) sums {
	return sums{s.count + 1, s.total + sample, s.squares + square(sample)}
}

func (s sums) minus(part sums) sums {
	return sums{s.count - part.count, s.total - part.total, s.squares - part.squares}
}

func (s sums) mean() float64 { return s.total / max(s.count, 1) }

// scatter is the sum of the squared distances from the mean.
func (s sums) scatter() float64 { return max(0, s.squares-s.total*s.mean()) }

func (s sums) variance() float64 { return s.scatter() / max(s.count-1, 1) }
