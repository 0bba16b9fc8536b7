package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
)

// prepare returns text in a form that kubectl's builder reads, and finds the mistakes that the builder
// hides: it counts lines from each document's start, drops what follows a document that ends early, and
// keeps the last of two equal keys. For each document, repeated has the path of such a key, or "".
func prepare(text []byte) (prepared []byte, repeated []string, err error) {
	prepared, repeated, jsonErr := prepareJSON(text)
	if jsonErr == nil {
		return prepared, repeated, nil
	}
	if repeated, err = checkYAML(text); err != nil && bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		err = jsonErr
	}
	return rewriteYAML(text), repeated, err
}

// prepareJSON makes a List of each bare list. The text stays JSON, because YAML lacks some of JSON's escapes.
func prepareJSON(text []byte) (prepared []byte, repeated []string, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return prepared, repeated, nil
		} else if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, nil, fmt.Errorf("json: line %d: %w", lineAt(text, int(syntax.Offset)), err)
		} else if err != nil {
			return nil, nil, fmt.Errorf("json: %w", err)
		}
		var keys yamlv2.MapSlice
		if bytes.Contains(raw, []byte(`"`+ringKind+`"`)) {
			_ = yamlv2.Unmarshal(raw, &keys) // This fails on a value that is not a mapping, which has no keys.
		}
		repeated = append(repeated, strings.TrimPrefix(repeatedKey(keys), "."))
		if raw[0] == '[' {
			raw = fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "List", "items": %s}`, raw)
		}
		prepared = append(append(prepared, raw...), '\n')
	}
}

func checkYAML(text []byte) (repeated []string, err error) {
	for decoder := yamlv2.NewDecoder(bytes.NewReader(text)); ; {
		var keys *yamlv2.MapSlice
		err := decoder.Decode(&keys)
		_, noMapping := errors.AsType[*yamlv2.TypeError](err)
		switch {
		case errors.Is(err, io.EOF):
			return repeated, nil
		case noMapping:
			repeated = append(repeated, "")
		case err != nil:
			return nil, err
		case keys != nil:
			repeated = append(repeated, strings.TrimPrefix(repeatedKey(*keys), "."))
		}
	}
}

// repeatedKey returns the path of the first key that appears twice. The parser's strict mode would
// also refuse a key that overrides a merged one.
func repeatedKey(node any) string {
	switch node := node.(type) {
	case yamlv2.MapSlice:
		seen := map[string]bool{}
		for _, item := range node {
			key := fmt.Sprint(item.Key)
			if below := repeatedKey(item.Value); seen[key] || below != "" {
				return "." + key + below
			}
			seen[key] = item.Key != nil // The items of a bare list decode with no key.
		}
	case []any:
		for i, item := range node {
			if below := repeatedKey(item); below != "" {
				return fmt.Sprintf("[%d]%s", i, below)
			}
		}
	}
	return ""
}

// commonMistakes are causes of syntax errors that the parser's messages do not name. Some are invisible.
var commonMistakes = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence: remove it"},
	{regexp.MustCompile(`(?m)^[ \t]*/[/*]`), "is a comment of a kind that neither JSON nor YAML has: remove it"},
	{regexp.MustCompile(`(?m)(^ *|[:-])\x{a0}`), "has a no-break space: type an ordinary one"},
	{regexp.MustCompile(`(?m)^ *\t\s*[\w-]`), "is indented with a tab: use spaces"},
	{regexp.MustCompile(`(?m)(^ *|: )\{\{`), "looks like a template: render it first"},
}

func likelyCause(data []byte) string {
	for _, mistake := range commonMistakes {
		if at := mistake.pattern.FindIndex(data); at != nil {
			return fmt.Sprintf("\nLine %d %s", lineAt(data, at[0]), mistake.advice)
		}
	}
	return ""
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:min(offset, len(data))], []byte("\n"))
}
