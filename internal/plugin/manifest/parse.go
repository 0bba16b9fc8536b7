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
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// part is one YAML document or JSON value.
type part struct {
	value    any
	repeated string
}

func parse(name string, data []byte) ([]Document, error) {
	data, err := encodingOf(data).NewDecoder().Bytes(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	// Files joined by cat keep their marks.
	data = bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n"))

	parts, jsonErr := splitJSON(data)
	if jsonErr != nil {
		if parts, err = splitYAML(data); err != nil {
			if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
				err = jsonErr
			}
			return nil, fmt.Errorf("%s: %w%s", name, err, likelyCause(data))
		}
	}
	var documents []Document
	for i, p := range parts {
		source := name
		if len(parts) > 1 {
			source = fmt.Sprintf("%s, document %d", name, i+1)
		}
		if documents, err = flatten(documents, p, source); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

// The parser's own messages do not name these, and some cannot be seen.
var slips = []struct {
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
	for _, slip := range slips {
		if at := slip.pattern.FindIndex(data); at != nil {
			return fmt.Sprintf("\nLine %d %s", lineAt(data, at[0]), slip.advice)
		}
	}
	return ""
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:min(offset, len(data))], []byte("\n"))
}

// encodingOf goes by the byte-order mark, or else by where the first character, which is ASCII, has
// its zero bytes.
func encodingOf(data []byte) encoding.Encoding {
	starts := func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) }
	switch {
	case starts("\xff\xfe\x00\x00") || starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM)
	case starts("\xfe\xff") || starts("\x00"):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case starts("\xff\xfe") || (len(data) > 1 && data[1] == 0):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	default:
		return unicode.UTF8BOM
	}
}

func splitJSON(data []byte) (parts []part, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return parts, nil
		} else if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("json: line %d: %w", lineAt(data, int(syntax.Offset)), err)
		} else if err != nil {
			return nil, fmt.Errorf("json: %w", err)
		}
		var p part
		if err := strictjson.UnmarshalCaseSensitivePreserveInts(raw, &p.value); err != nil {
			return nil, err
		}
		var keys yamlv2.MapSlice
		if bytes.Contains(raw, []byte(`"`+ringKind+`"`)) && yamlv2.Unmarshal(raw, &keys) == nil {
			p.repeated = repeatedKey(keys)
		}
		parts = append(parts, p)
	}
}

// splitYAML parses the file as one stream, so that an error's line number is the file's.
func splitYAML(data []byte) (parts []part, err error) {
	for decoder := yamlv2.NewDecoder(bytes.NewReader(data)); ; {
		var p part
		if err := decoder.Decode(&p); errors.Is(err, io.EOF) {
			return parts, nil
		} else if err != nil {
			return nil, err
		}
		if p.value != nil {
			parts = append(parts, p)
		}
	}
}

// UnmarshalYAML converts a document to JSON's types in the way that kubectl does.
func (p *part) UnmarshalYAML(unmarshal func(any) error) error {
	var value any
	if err := unmarshal(&value); err != nil {
		return err
	}
	var keys yamlv2.MapSlice
	if unmarshal(&keys) == nil {
		p.repeated = repeatedKey(keys)
	}
	data, err := yamlv2.Marshal(value)
	if err == nil {
		data, err = yaml.YAMLToJSON(data)
	}
	if err != nil {
		return fmt.Errorf("a document has no JSON form: %w", err)
	}
	return strictjson.UnmarshalCaseSensitivePreserveInts(data, &p.value)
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
			seen[key] = true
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

// flatten appends an object, or the items of a List.
func flatten(documents []Document, p part, source string) (_ []Document, err error) {
	doc := Document{Source: source, repeated: strings.TrimPrefix(p.repeated, ".")}
	items, isList := p.value.([]any)
	if !isList {
		if doc.Object, _ = p.value.(map[string]any); doc.Object == nil {
			return nil, fmt.Errorf("%s: this is not a Kubernetes object", source)
		}
		for _, name := range []string{"apiVersion", "kind"} {
			if value, _ := doc.Object[name].(string); value == "" {
				return nil, fmt.Errorf("%s: %s is not set", source, name)
			}
		}
		if items, isList = doc.Object["items"].([]any); !strings.HasSuffix(doc.GetKind(), "List") || (!isList && doc.GetName() != "") {
			return append(documents, doc), nil
		}
	}
	for i, item := range items {
		// The API server leaves the kind off the items of a typed list.
		if fields, ok := item.(map[string]any); ok && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["apiVersion"], fields["kind"] = doc.GetAPIVersion(), strings.TrimSuffix(doc.GetKind(), "List")
		}
		if documents, err = flatten(documents, part{item, p.repeated}, fmt.Sprintf("%s, item %d", source, i+1)); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

// meta decodes strictly. Unstructured's getters would drop every label over one that is a number.
func (d *Document) meta() (metav1.ObjectMeta, error) {
	meta, found, unknown, err := objectmeta.GetObjectMetaWithOptions(d.Object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	switch {
	case err != nil:
		return metav1.ObjectMeta{}, fmt.Errorf("%s: metadata: %w; put quotes around a label or annotation that looks like a number or a boolean", d.Source, err)
	case len(unknown) > 0:
		return metav1.ObjectMeta{}, d.unknownFields(unknown)
	case !found || meta.Name+meta.GenerateName == "":
		return metav1.ObjectMeta{}, fmt.Errorf("%s: metadata.name is not set", d.Source)
	}
	return *meta, nil
}

func (d *Document) unknownFields(paths []string) error {
	var errs []error
	for _, path := range paths {
		errs = append(errs, fmt.Errorf("%s: unknown field %q", d.Source, path))
	}
	return errors.Join(errs...)
}
