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
}

// useKustomize is the advice for a kustomization that was given as a manifest.
const useKustomize = "To build a kustomization, give the folder with -k"

// checkType refuses the types that the builder lets through, and that kubectl apply refuses on any cluster.
func (d *Document) checkType() error {
	switch kind := d.GroupVersionKind(); {
	case kind.Version == "":
		return fmt.Errorf("%s: apiVersion is not set", d.Source)
	case kind.Group == "kustomize.config.k8s.io":
		return fmt.Errorf("%s: no cluster has the kind %s of %s. %s", d.Source, kind.Kind, kind.Group, useKustomize)
	}
	return nil
}

// meta decodes the metadata strictly. Unstructured's getters would silently drop all labels if one were a number.
func (d *Document) meta() (metav1.ObjectMeta, error) {
	meta, found, unknown, err := objectmeta.GetObjectMetaWithOptions(d.Object, objectmeta.ObjectMetaOptions{
		ReturnUnknownFieldPaths: true,
	})
	switch {
	case err != nil:
		return metav1.ObjectMeta{}, fmt.Errorf(
			"%s: metadata: %w; put quotes around a label or annotation that looks like a number or a boolean", d.Source, err,
		)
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
