package status

import (
	"cmp"
	"strconv"
	"time"

	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/text"
)

func (r Ring) printActivity(page *display.Page) {
	rows := []display.Row{
		display.Cells(display.Strong, "MEMBER", "RECONCILES/MIN", "ERRORS/MIN", "QUEUED", "LAST SUCCESS", "OLDEST RUNNING"),
	}
	for _, m := range r.Members {
		a := m.Activity
		if a == nil {
			continue
		}
		tone, queued, lastSuccess, oldest := display.Plain, "-", "-", "-"
		if !a.QueueUnseen {
			queued = strconv.Itoa(a.Queued)
		}
		if a.Failed > 0 {
			tone = display.Caution
		}
		if !a.LastSuccess.IsZero() {
			lastSuccess = clock(a.LastSuccess)
		}
		if !a.Oldest.Since.IsZero() {
			oldest = cmp.Or(text.Clip(a.Oldest.Object, 100), "one") + " since " + clock(a.Oldest.Since)
		}
		rows = append(rows, display.Cells(tone, m.Name, a.Finished, a.Failed, queued, lastSuccess, oldest))
	}
	if len(rows) > 1 {
		page.Gap()
		page.Table(rows...)
	}
}

// clock leaves out today's date.
func clock(t time.Time) string {
	t = t.Local()
	if t.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format(time.DateTime)
}
