package manifest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/resource"
)

// newBuilder returns kubectl's reader of manifests, set up to work without a cluster.
func newBuilder() *resource.Builder { return resource.NewLocalBuilder().Unstructured().Flatten() }

func newDocument(info *resource.Info) Document {
	return Document{Unstructured: *info.Object.(*unstructured.Unstructured)}
}

// part is one YAML document or JSON value, and the objects in it.
type part struct {
	json    []byte
	objects []Document
}

// parts poses as the builder's schema, because validation is the only hook that is called for each document.
type parts []part

func (p *parts) ValidateBytes(json []byte) error {
	*p = append(*p, part{json: json})
	return nil
}

func parse(name string, data []byte) ([]Document, error) {
	text, err := toText(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	prepared, repeated, err := prepare(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w%s", name, err, likelyCause(text))
	}
	var read parts
	result := newBuilder().Schema(&read).Stream(bytes.NewReader(prepared), name).ContinueOnError().Do()
	readErr := result.IgnoreErrors(undecodable).Visit(func(info *resource.Info, err error) error {
		if err == nil {
			last := &read[len(read)-1]
			last.objects = append(last.objects, newDocument(info))
		}
		return err
	})

	var documents []Document
	for i, p := range read {
		source := name
		if len(repeated) > 1 {
			source = fmt.Sprintf("%s, document %d", name, i+1)
		}
		if len(p.objects) == 0 || readErr != nil {
			if err := p.diagnose(source); err != nil {
				return nil, err
			}
		}
		for item, doc := range p.objects {
			if doc.Source = source; len(p.objects) > 1 {
				doc.Source += fmt.Sprint(", item ", item+1)
			}
			if err := doc.checkType(); err != nil {
				return nil, err
			}
			if i < len(repeated) {
				doc.repeated = repeated[i]
			}
			documents = append(documents, doc)
		}
	}
	if readErr != nil {
		return nil, fmt.Errorf("%w%s", readErr, likelyCause(text))
	}
	return documents, nil
}

// undecodable matches the builder's errors that diagnose replaces, because they can quote a whole Secret.
func undecodable(err error) bool {
	return strings.HasPrefix(err.Error(), "unable to decode") || strings.Contains(err.Error(), "is not a list")
}

// diagnose explains why the builder refused a part, or else recovers its objects. It keeps an object whose only fault
// is in its metadata, because that is an error only if a Ring covers the object.
func (p *part) diagnose(source string) error {
	whole := Document{Source: source}
	if utiljson.Unmarshal(p.json, &whole.Object) != nil {
		return fmt.Errorf("%s: this is not a Kubernetes object", source)
	}
	if err := whole.checkType(); err != nil {
		return err
	}
	switch items, ok := whole.Object["items"].([]any); {
	case !strings.HasSuffix(whole.GetKind(), "List") || whole.Object["items"] == nil:
		p.objects = []Document{whole}
	case slices.ContainsFunc(items, isList):
		// The builder gives a typed list's kind to its items only at the top of a document.
		var stream []byte
		for _, item := range items {
			text, _ := utiljson.Marshal(item) // A value that was just decoded can be encoded.
			stream = append(append(stream, text...), '\n')
		}
		var err error
		p.objects, err = parse(source, stream)
		return err
	case !ok || len(p.objects) < len(items):
		return fmt.Errorf("%s: this list has an item that is not a Kubernetes object, with an apiVersion and a kind", source)
	}
	return nil
}

func isList(item any) bool {
	fields, _ := item.(map[string]any)
	return fields["items"] != nil
}
