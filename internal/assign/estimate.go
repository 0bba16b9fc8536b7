package assign

import "math"

const (
	// An estimate averages at most this many samples, which bounds how far it lags behind a slow drift.
	maxSamples = 10
	// A sample this many standard deviations from the estimate starts a new average.
	shiftDeviations = 4
	// A fall needs at least this many samples.
	minFallSamples = 4
)

// estimate averages a partition's load over as many rounds as it has stayed the same, noise aside.
type estimate struct {
	mean float64
	// last is the latest sample, and step its difference from the one before.
	last, step float64
	// noise is the variance of one sample. A step that starts a new average counts only as far as the next one takes
	// it back, so a lasting shift is no noise.
	noise float64
	// samples are those in the mean, and seen those in the noise.
	samples, seen int32
	fall          fall
}

// fall is a run of samples below half of the mean before it. A noisy load can end without any one sample standing
// out, since none is below zero. Its old mean and noise would then keep work from its member for dozens of rounds.
type fall struct {
	// from and noise are the estimate's before the run.
	from, noise float64
	sum         float64
	samples     int32
}

func (f fall) mean() float64 { return f.sum / float64(f.samples) }

// isShift reports whether the run is too long and too deep to be noise.
func (f fall) isShift() bool {
	return f.samples >= minFallSamples && f.from-f.mean() > shiftDeviations*math.Sqrt(f.noise/float64(f.samples))
}

// fallWith returns the run that the sample continues or begins, if any.
func (e estimate) fallWith(sample float64) fall {
	f := e.fall
	if f.samples == 0 {
		f = fall{from: e.mean, noise: max(e.noise, e.variance())}
	}
	if sample >= f.from/2 {
		return fall{}
	}
	f.sum, f.samples = f.sum+sample, f.samples+1
	return f
}

func (e estimate) with(sample float64) estimate {
	if e.samples == 0 {
		return estimate{mean: sample, last: sample, step: sample, samples: 1}
	}
	step, deviation := sample-e.last, sample-e.mean
	if e.fall = e.fallWith(sample); e.fall.isShift() {
		// The run's first samples have some of the old load in them, so the new average starts from its last two.
		// The noise is taken to shrink with the load, and the next samples soon correct that.
		scale := e.fall.mean() / e.fall.from
		return estimate{mean: (e.last + sample) / 2, last: sample, step: step, noise: e.fall.noise * scale * scale, samples: 2, seen: 2}
	}
	if math.Abs(deviation) > shiftDeviations*math.Sqrt(e.noise) {
		e.samples, deviation = 0, 0
	}
	scatter := deviation * deviation
	if step*e.step < 0 {
		scatter = max(scatter, 2*min(step*step, e.step*e.step))
	}
	e.samples, e.seen, e.last, e.step = min(e.samples+1, maxSamples), min(e.seen+1, 2*maxSamples), sample, step
	e.mean += (sample - e.mean) / float64(e.samples)
	e.noise += (scatter - e.noise) / float64(e.seen)
	return e
}

// variance is that of the mean. A single sample may be a spike, so all of its step is in doubt.
func (e estimate) variance() float64 {
	if e.samples <= 1 {
		return max(e.noise, e.step*e.step)
	}
	return e.noise / float64(e.samples-1) * 1.5 // A report has some of the last round in it, so samples are not independent.
}
