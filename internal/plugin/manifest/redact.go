package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// The builder's errors about a document are plain text: the file's name, and then a cause.
var (
	parseError  = regexp.MustCompile(`(?s)^error parsing (.*?): (?:error converting YAML to JSON: )?(.*)`)
	decodeError = regexp.MustCompile(`(?s)^unable to decode (".*?"): (.*)`)
)

// safeCauses are the causes that can be told without quoting a value. Each pattern is anchored, so that text which a
// cause quotes from the document cannot match.
var safeCauses = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`^yaml: line (\d+): (.*)$`), "line $1 of the document: $2"},
	{
		regexp.MustCompile(`^yaml: ((?:found|did not find|mapping|control|invalid \S+ UTF|exceeded|document contains) .*)$`),
		"$1",
	},
	{regexp.MustCompile(`^yaml: unknown anchor`), "an alias has no anchor: put quotes around a value that starts with *"},
	{regexp.MustCompile(`^yaml: invalid map key`), "a key is not text: if this is a template, render it first"},
	{regexp.MustCompile(`^invalid Yaml document separator`), "only a comment may follow --- on its line"},
	{regexp.MustCompile(`^json: offset (\d+)`), "invalid JSON at byte $1 of the file"},
	{regexp.MustCompile(`^(?:invalid character|unexpected EOF)`), "invalid or incomplete JSON"},
	{regexp.MustCompile(`^Object 'Kind' is missing`), "kind is not set"},
	{regexp.MustCompile(
		`^json: cannot unmarshal (?:number|bool) into Go struct field \w*\.(metadata\.\w+)\S* of type string`,
	),
		"$1: put quotes around a value that looks like a number or a boolean"},
	{
		regexp.MustCompile(`^json: cannot unmarshal .*? into Go struct field \w*\.(metadata(?:\.\w+)?)`),
		"$1 has the wrong type",
	},
	{regexp.MustCompile(`^json: cannot unmarshal array into Go value`), "this is a bare list: put its items in a List"},
	{regexp.MustCompile(`^read .*: is a directory$`), "this is a link to a folder: end its name with a slash"},
}

// redact rewords an error of the builder, which can quote a whole Secret. It passes on only what it knows to be safe.
// counts has the number of documents that were read from each file.
func redact(err error, path string, counts map[string]int) error {
	if isAboutAccess(err) {
		return err
	}
	var file, cause string
	if match := parseError.FindStringSubmatch(err.Error()); match != nil {
		file, cause = match[1], match[2]
	} else if match := decodeError.FindStringSubmatch(err.Error()); match != nil {
		file, _ = strconv.Unquote(match[1]) // The builder quoted it.
		cause = match[2]
	} else {
		return fmt.Errorf("%s: this cannot be read as Kubernetes objects", path)
	}
	message := describe(cause)
	if strings.HasPrefix(strings.ToLower(filepath.Base(file)), "kustomization") {
		message += ". " + useKustomize
	}
	return fmt.Errorf("%s: %s", place(file, counts[file]+1), message)
}

// isAboutAccess reports whether a file or URL could not be opened, so that the error has none of its content.
func isAboutAccess(err error) bool {
	_, ofFile := errors.AsType[*fs.PathError](err)
	_, ofURL := errors.AsType[*url.Error](err)
	return ofFile || ofURL || strings.HasPrefix(err.Error(), "unable to read URL ")
}

func describe(cause string) string {
	for _, safe := range safeCauses {
		if match := safe.pattern.FindStringSubmatchIndex(cause); match != nil {
			return string(safe.pattern.ExpandString(nil, safe.message, cause, match))
		}
	}
	return "this is not a Kubernetes object in YAML or JSON"
}
