package check

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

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

// Finding is the answer to one question.
type Finding struct {
	Area     Area   `json:"area"`
	Result   Result `json:"result"`
	Message  string `json:"message"`
	NextStep string `json:"nextStep,omitempty"`
}

// Area is what a finding is about.
type Area string

const (
	installation Area = "installation"
	reachability Area = "reachability"
	rights       Area = "rights"
	members      Area = "members"
	objects      Area = "objects"
)

// Result says how a question came out.
type Result string

// The results. Problem and Unknown fail the check.
const (
	OK      Result = "OK"
	Problem Result = "Problem"
	// Unknown means that the answer could not be read, or cannot be trusted.
	Unknown Result = "Unknown"
	// Skipped means that this installation has no answer to give, through no fault.
	Skipped Result = "Skipped"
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

// with returns the findings that have a result, those of the installation first.
func (r Report) with(result Result) []Finding {
	all := slices.Clone(r.Findings)
	for _, ring := range r.Rings {
		all = append(all, ring.Findings...)
	}
	return slices.DeleteFunc(all, func(f Finding) bool { return f.Result != result })
}
