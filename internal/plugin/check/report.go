package check

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/text"
)

// namesInMessage is how many objects, members or resources a finding names. It counts the rest.
const namesInMessage = 5

// Report is the output of kubectl signet check.
type Report struct {
	// Healthy is whether no finding is a Problem or Unknown.
	Healthy bool `json:"healthy"`
	// Findings are about the installation as a whole.
	Findings []Finding `json:"findings"`
	Rings    []Ring    `json:"rings"`
}

// Ring holds the findings about one Ring.
type Ring struct {
	Name     string    `json:"name"`
	Findings []Finding `json:"findings"`
}

// Finding is the outcome of one check.
type Finding struct {
	Area     Area   `json:"area"`
	Result   Result `json:"result"`
	Message  string `json:"message"`
	NextStep string `json:"nextStep,omitempty"`
}

// Area is the part of Signet that a finding is about.
type Area string

const (
	installation Area = "installation"
	reachability Area = "reachability"
	rights       Area = "rights"
	members      Area = "members"
	balance      Area = "balance"
	objects      Area = "objects"
)

// Result says whether a check passed.
type Result string

// The results. Problem and Unknown fail the check.
const (
	OK      Result = "OK"
	Problem Result = "Problem"
	// Unknown means that the answer could not be read, or cannot be trusted.
	Unknown Result = "Unknown"
	// Skipped means that the check does not apply to this installation.
	Skipped Result = "Skipped"
	// Warning means that Signet does as the Ring says, but that the Ring may leave out objects that a controller needs.
	Warning Result = "Warning"
	// Note means that something could be better, but every object is served.
	Note Result = "Note"
)

func okf(area Area, format string, args ...any) Finding {
	return Finding{Area: area, Result: OK, Message: fmt.Sprintf(format, args...)}
}

func problemf(area Area, nextStep, format string, args ...any) Finding {
	return Finding{area, Problem, fmt.Sprintf(format, args...), nextStep}
}

func couldNotTell(area Area, result Result, question, why, nextStep string) Finding {
	return Finding{area, result, "Could not tell " + question + ": " + why, nextStep}
}

func unreadable(area Area, question string, err error) Finding {
	nextStep := "Run this again. If it lasts, check the API server."
	if apierrors.IsForbidden(err) {
		nextStep = "Ask for that right, or use a --context that has it."
	}
	return couldNotTell(area, Unknown, question, err.Error(), nextStep)
}

// withResult returns the findings that have the given result, those of the installation first.
func (r Report) withResult(result Result) []Finding {
	all := slices.Clone(r.Findings)
	for _, ring := range r.Rings {
		all = append(all, ring.Findings...)
	}
	return slices.DeleteFunc(all, func(f Finding) bool { return f.Result != result })
}

var tones = map[Result]display.Tone{
	OK: display.Good, Problem: display.Bad, Unknown: display.Caution, Skipped: display.Plain, Warning: display.Caution,
	Note: display.Caution,
}

// Print writes the report as text.
func (r Report) Print(page *display.Page) {
	printFindings(page, "Signet", r.Findings)
	for _, ring := range r.Rings {
		printFindings(page, "Ring "+ring.Name, ring.Findings)
	}
	page.Gap()
	switch problems, unknown, skipped := len(r.withResult(Problem)), len(r.withResult(Unknown)),
		len(r.withResult(Skipped)); {
	case problems > 0 && unknown > 0:
		page.Linef(display.Bad, "Found %s, and could not tell %s.", text.Count(problems, "problem"),
			text.Count(unknown, "thing"))
	case problems > 0:
		page.Linef(display.Bad, "Found %s.", text.Count(problems, "problem"))
	case unknown > 0:
		page.Linef(display.Caution, "Could not tell %s, so all may not be well.", text.Count(unknown, "thing"))
	case len(r.withResult(Warning)) > 0:
		page.Linef(display.Caution, "Found no problem, but read the %s above.",
			text.Count(len(r.withResult(Warning)), "warning"))
	case skipped > 0:
		page.Linef(display.Good, "All is well, with %s skipped.", text.Count(skipped, "check"))
	default:
		page.Linef(display.Good, "All is well.")
	}
}

func printFindings(page *display.Page, heading string, findings []Finding) {
	const layout = "  %-7s  %-12s  %s"
	page.Gap()
	page.Linef(display.Strong, "%s", heading)
	for _, f := range findings {
		page.Linef(tones[f.Result], layout, f.Result, f.Area, f.Message)
		if f.NextStep != "" {
			page.Linef(display.Plain, layout, "", "", "Next step: "+f.NextStep)
		}
	}
}
