package progress

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// screen is a terminal that knows only the sequences that a Line sends.
type screen struct {
	mu   sync.Mutex
	text string
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	written, erases := strings.CutPrefix(string(p), erase)
	if erases {
		s.text = s.text[:strings.LastIndex(s.text, "\n")+1]
	}
	s.text += strings.NewReplacer(wrapOff, "", wrapOn, "").Replace(written)
	return len(p), nil
}

func (s *screen) wantAfter(t *testing.T, wait time.Duration, want string) {
	t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.text != want {
		t.Fatalf("the screen has %q, want %q", s.text, want)
	}
}

func TestALineShowsTheLatestStepOnceWorkHasLasted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &screen{}
		line := New(s, true)
		line.Working("first")
		s.wantAfter(t, delay-time.Millisecond, "")
		line.Working("step %d\a", 2)
		s.wantAfter(t, time.Millisecond, `step 2\a (1s)`)
		s.wantAfter(t, 3*time.Second, `step 2\a (4s)`)
		line.Done("kept")
		s.wantAfter(t, redrawInterval, "kept\n"+`step 2\a (4s)`)

		line.Clear()
		s.wantAfter(t, time.Minute, "kept\n")
		line.Working("again")
		s.wantAfter(t, delay-time.Millisecond, "kept\n")
		s.wantAfter(t, time.Millisecond, "kept\nagain (1s)")

		line.Stop()
		line.Working("too late")
		s.wantAfter(t, time.Minute, "kept\n")
	})
}

func TestWithoutATerminalOnlyFinishedStepsArePrinted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		line := New(&log, false)
		line.Working("step")
		time.Sleep(time.Minute)
		line.Done("kept")
		line.Stop()
		if log.String() != "kept\n" {
			t.Errorf("the log has %q", log.String())
		}
	})
}
