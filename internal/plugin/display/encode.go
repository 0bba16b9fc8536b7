package display

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode"

	"sigs.k8s.io/yaml"
)

// JSON returns a value as indented JSON. It also escapes the control characters that encoding/json
// lets through, such as U+009B, on which some terminals act.
func JSON(value any) ([]byte, error) {
	var raw, out bytes.Buffer
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "    ")
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	for _, r := range raw.String() {
		if needsEscape(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.Bytes(), nil
}

// YAML returns a value as one YAML document.
func YAML(value any) ([]byte, error) {
	encoded, err := JSON(value)
	if err != nil {
		return nil, err
	}
	converted, err := yaml.JSONToYAML(encoded)
	// The YAML encoder does not escape characters such as U+202E, which reverses text. JSON is valid YAML.
	if bytes.ContainsFunc(converted, needsEscape) {
		return encoded, nil
	}
	return converted, err
}

func needsEscape(r rune) bool { return r != '\n' && r <= 0xffff && !unicode.IsGraphic(r) }
