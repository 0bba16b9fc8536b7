package text

import (
	"fmt"
	"strings"
)

// Count returns "1 object" or "2 objects".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Enumerate names the first few items and counts the rest: "a, b and 4 more".
func Enumerate(items []string, most int) string {
	return Join(items[:min(len(items), most)], len(items))
}

// EnumerateClauses is Enumerate for items that may hold commas: "a; b; and 4 more".
func EnumerateClauses(items []string, most int) string {
	return JoinClauses(items[:min(len(items), most)], len(items))
}

// Join is Enumerate for a caller that has kept only the first few of total items.
func Join(first []string, total int) string { return join(first, total, ", ", " ") }

// JoinClauses is Join for items that may hold commas.
func JoinClauses(first []string, total int) string { return join(first, total, "; ", "; ") }

func join(first []string, total int, separator, beforeRest string) string {
	named := strings.Join(first, separator)
	if total <= len(first) {
		return named
	}
	return fmt.Sprintf("%s%sand %d more", named, beforeRest, total-len(first))
}
