package balance

import (
	"math"
	"slices"
)

const (
	// An estimate keeps at most this many samples, which bounds how far it lags behind a change that noise hides.
	maxSamples = 20
	// No mean counts as surer than one of this many samples. It is tested in every round, so a rare error would come in
	// the end.
	trustedSamples = 10
	// Two runs of samples whose means are this many standard errors apart are different loads. It is high because
	// every place in every partition's samples is tried in every round.
	shiftErrors = 5.5
	// A shift is final once this many samples have followed it, if it is this many times the noise of one. Any other may
	// yet turn out to have been chance.
	finalSamples, finalDeviations = 8, 4
	// Each sample that follows a shift divides the doubt about it by this much.
	doubtDecay = 3
	// Among this few samples a shift seldom shows, so any change since the first is in doubt.
	fewSamples = 4
	// Two changes are alike if the smaller is more than this share of the larger.
	alike = 0.25
	// In normal noise, a standard deviation is this many times the median distance from the middle.
	deviationsPerMedian = 1.48
)

// estimate averages a load over the rounds since it last shifted. A plain moving average misses fewer shifts, but it
// cannot tell a stall or sparse work from a shift, and moves partitions for them.
type estimate struct {
	// samples has at most one for each round, the latest last. Histories share it, so it is never changed.
	samples []float64
	// averaged counts the samples in the mean. variance is that of the mean.
	averaged       int
	mean, variance float64
	// doubt is the part of a recent rise, or if negative a fall, that may yet turn out to be a burst.
	doubt float64
}

func (e estimate) measured() bool { return len(e.samples) > 0 }

// with adds a sample, and averages no more than limit of them.
func (e estimate) with(sample float64, limit int) estimate {
	all := slices.Concat(e.samples[max(0, len(e.samples)+1-maxSamples):], []float64{sample})
	if len(all) == 1 {
		return estimate{samples: all, mean: sample, variance: square(sample)}
	}
	usual := withoutBurst(all)
	before, since := splitAtLastShift(usual)
	if len(since) == 0 {
		return estimate{samples: all, mean: sample, doubt: sample - before.mean()}
	}
	current, averaged := sumsOf(since), sumsOf(since[max(0, len(since)-limit):])
	next := estimate{samples: all, averaged: int(averaged.count), mean: averaged.mean()}
	noise := current.variance() * caution(current.count-1)
	if len(since) == 1 {
		noise = square(sample - usual[len(usual)-2])
	}
	if shift := current.mean() - before.mean(); before.count > 0 {
		followed := current.count
		if skipped := usual[len(usual)-len(since)-1]; math.Abs(skipped-before.mean()) < alike*math.Abs(shift) {
			followed-- // The load really shifted in the next sample.
		}
		next.doubt = shift / math.Pow(doubtDecay, followed)
		// The samples from before a shift would hide the next one.
		if len(since) >= finalSamples && square(shift/finalDeviations) > max(before.variance(), current.variance()) &&
			len(usual) == len(all) {
			next.samples = all[len(all)-len(since)-1:]
		}
	} else if len(all) <= fewSamples {
		next.doubt = (next.mean - all[0]) / doubtDecay
	}
	// A few samples can agree by chance, so the noise from before still counts, as far as the load has not fallen.
	if before.mean() > 0 {
		noise = max(noise, before.variance()*min(1, current.mean()/before.mean()))
	}
	next.variance = noise / min(averaged.count, trustedSamples)
	return next
}

// withoutBurst leaves out the run of samples that is furthest from the rest, if it is over and noise does not explain
// it. It stays if there is another like it, since bursts that recur are a part of the load.
func withoutBurst(samples []float64) []float64 {
	usual, distances := median(samples), make([]float64, len(samples))
	for i, sample := range samples {
		distances[i] = math.Abs(sample - usual)
	}
	limit := shiftErrors * deviationsPerMedian * median(distances) * caution(float64(len(samples)-1))
	distances[0] = 0 // The first sample is never averaged.
	peak := slices.Max(distances)
	if peak <= limit {
		return samples
	}
	begin := slices.Index(distances, peak)
	end := begin
	for distances[begin-1] > limit {
		begin--
	}
	for end < len(samples) && distances[end] > limit {
		end++
	}
	if end == len(samples) || max(slices.Max(distances[:begin]), slices.Max(distances[end:])) > peak*alike {
		return samples
	}
	return slices.Concat(samples[:begin], samples[end:])
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// splitAtLastShift returns the run of samples before the last shift, if there was one, and the samples since. Those
// leave out the one with the shift, which has some of the old load in it, or else the first, which may cover only
// seconds.
func splitAtLastShift(samples []float64) (before sums, since []float64) {
	since = samples[1:]
	for at := shiftIn(samples); at > 0; at = shiftIn(samples) {
		before, since = sumsOf(samples[:at]), samples[at+1:]
		samples = since
	}
	return before, since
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
