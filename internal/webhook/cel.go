package webhook

import (
	"fmt"
	"strconv"
	"strings"
)

// These functions write the CEL of match conditions. None of it can fail on any object, because under failurePolicy
// Fail a match condition that fails refuses the request.

func allOf(terms ...string) string { return join(terms, " && ", "true") }

func anyOf(terms ...string) string { return join(terms, " || ", "false") }

func join(terms []string, operator, ifNone string) string {
	if len(terms) == 0 {
		return ifNone
	}
	return "(" + strings.Join(terms, operator) + ")"
}

func not(term string) string { return "!(" + term + ")" }

// byOperation never matches the update of a deleted object, whose stamps are left alone.
func byOperation(onCreate, onUpdate string) string {
	return fmt.Sprintf("(oldObject == null ? %s : %s)", onCreate,
		allOf(onUpdate, "!has(oldObject.metadata.deletionTimestamp)"))
}

func isOneOf(value string, choices ...string) string {
	quoted := make([]string, len(choices))
	for i, choice := range choices {
		quoted[i] = strconv.Quote(choice)
	}
	return fmt.Sprintf("(%s in [%s])", value, strings.Join(quoted, ", "))
}

func sentBy(user string) string {
	return "request.userInfo.?username == optional.of(" + strconv.Quote(user) + ")"
}

// entry is an optional label or annotation.
func entry(object, field, key string) string {
	return fmt.Sprintf("%s.metadata.?%s[?%q]", object, field, key)
}

func changed(field, key string) string {
	return entry("object", field, key) + " != " + entry("oldObject", field, key)
}

func hasFinalizer(object, name string) string {
	return fmt.Sprintf("(%q in %s.metadata.?finalizers.orValue([]))", name, object)
}

// hasReference is true if test is for one of the object's ownerReferences, which it sees as the variable.
func hasReference(object, variable, test string) string {
	return fmt.Sprintf("%s.metadata.?ownerReferences.orValue([]).exists(%s, %s)", object, variable, test)
}
