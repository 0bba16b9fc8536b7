package check

import (
	"github.com/signet-k8s/signet/internal/plugin/text"
)

var tones = map[Result]text.Tone{OK: text.Good, Problem: text.Bad, Unknown: text.Caution, Skipped: text.Plain}

// Print lays the report out for people.
func (r Report) Print(page *text.Page) {
	printFindings(page, "Signet", r.Findings)
	for _, ring := range r.Rings {
		printFindings(page, "Ring "+ring.Name, ring.Findings)
	}
	page.Gap()
	switch problems, unknown, skipped := len(r.with(Problem)), len(r.with(Unknown)), len(r.with(Skipped)); {
	case problems > 0 && unknown > 0:
		page.Linef(text.Bad, "Found %s, and could not tell %s.", text.Count(problems, "problem"), text.Count(unknown, "thing"))
	case problems > 0:
		page.Linef(text.Bad, "Found %s.", text.Count(problems, "problem"))
	case unknown > 0:
		page.Linef(text.Caution, "Could not tell %s, so all may not be well.", text.Count(unknown, "thing"))
	case skipped > 0:
		page.Linef(text.Good, "All is well, with %s skipped.", text.Count(skipped, "check"))
	default:
		page.Linef(text.Good, "All is well.")
	}
}

func printFindings(page *text.Page, heading string, findings []Finding) {
	const layout = "  %-7s  %-12s  %s"
	page.Gap()
	page.Linef(text.Strong, "%s", heading)
	for _, f := range findings {
		page.Linef(tones[f.Result], layout, f.Result, f.Area, f.Message)
		if f.NextStep != "" {
			page.Linef(text.Plain, layout, "", "", "Next step: "+f.NextStep)
		}
	}
}
