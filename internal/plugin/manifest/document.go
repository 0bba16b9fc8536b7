package manifest

import (
	"errors"
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Document is one object from a file.
type Document struct {
	unstructured.Unstructured
	// Source says where it was read, for messages.
	Source string

	// repeated is the path of a key that the document has twice. Only a Ring is refused for that.
	repeated string
}

func (d *Document) checkType() error {
	for _, name := range []string{"apiVersion", "kind"} {
		if value, _ := d.Object[name].(string); value == "" {
			return fmt.Errorf("%s: %s is not set", d.Source, name)
		}
	}
	return nil
}

// meta decodes the metadata strictly. Unstructured's getters would silently drop all labels if one were a number.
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
