package manifest

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
)

// Objects are documents as a cluster would hold them after kubectl apply.
type Objects struct {
	documents []Document
	catalog   *Catalog
	namespace string
	// standIns are the placeholder UIDs of objects that had none, so that references to them can be resolved.
	standIns map[identity]types.UID
	warnings sets.Set[string]
}

type identity struct {
	schema.GroupKind
	namespace, name string
}

// NewObjects puts documents that name no namespace into the given one.
func NewObjects(documents []Document, catalog *Catalog, namespace string) *Objects {
	return &Objects{
		documents: documents, catalog: catalog, namespace: namespace, standIns: map[identity]types.UID{},
		warnings: sets.New[string](),
	}
}

// Each visits the objects of a resource. Owners must be visited before their dependents.
func (o *Objects) Each(_ context.Context, res *stamp.Resource, visit func(*stamp.Object) error) error {
	var objects []*stamp.Object
	index := map[identity]int{}
	unserved := map[string][]string{} // The sources of objects, by the reason.
	for i := range o.documents {
		kind := o.documents[i].GroupVersionKind()
		if kind.GroupKind() != res.GroupVersionKind().GroupKind() {
			if misspells(kind.GroupKind(), res) {
				return fmt.Errorf("%s: there is no kind %q in %s; use %s in %s", o.documents[i].Source, kind.Kind,
					kind.GroupVersion(), res.Kind, res.GroupVersion())
			}
			continue
		}
		if _, err := o.catalog.Assume(res.GroupResource(), kind.Version); err != nil {
			unserved[err.Error()] = append(unserved[err.Error()], o.documents[i].Source)
			continue
		}
		if res.ReadsBody && kind.Version != res.Version {
			o.warnings.Insert(
				fmt.Sprintf(
					"Some %s are written in %s. A cluster would convert them to %s for the expressions; this preview cannot.",
					res.Resource, kind.Version, res.Version,
				),
			)
		}
		obj, err := o.store(res, i)
		if err != nil {
			return err
		}
		id := identity{kind.GroupKind(), obj.Namespace, obj.Name}
		if obj.UID == "" {
			obj.UID = types.UID(fmt.Sprint("stand-in-", i))
			o.standIns[id] = obj.UID
		}
		if at, again := index[id]; again {
			objects[at] = obj
		} else {
			index[id], objects = len(objects), append(objects, obj)
		}
	}
	for reason, sources := range unserved {
		o.warnings.Insert(fmt.Sprintf("The plan leaves out %s of %s that a cluster would refuse (%s): %s.",
			text.Count(len(sources), "object"), res.GroupResource(), text.Enumerate(sources, 3), reason))
	}
	for _, obj := range objects {
		if err := visit(obj); err != nil {
			return err
		}
	}
	return nil
}

// misspells reports whether a kind is a misspelling of the resource's kind or group. Kinds of two groups may share a
// name, as Knative's Service does, but a group with no dot cannot be a custom resource's.
func misspells(kind schema.GroupKind, res *stamp.Resource) bool {
	return strings.EqualFold(strings.TrimSpace(kind.Kind), res.Kind) &&
		(kind.Group == res.Group || (!strings.Contains(kind.Group, ".") && !isBuiltin(kind)))
}

// store returns a document as the API server would store it, with its namespace and name filled in.
func (o *Objects) store(res *stamp.Resource, at int) (*stamp.Object, error) {
	meta, err := o.documents[at].meta()
	if err != nil {
		return nil, err
	}
	obj := &stamp.Object{Resource: res, ObjectMeta: meta, Body: o.documents[at].Object}
	if !res.Namespaced {
		obj.Namespace = ""
	} else if obj.Namespace == "" {
		obj.Namespace = o.namespace
	}
	if res.Namespaced && len(validation.IsDNS1123Label(obj.Namespace)) > 0 {
		return nil, fmt.Errorf("%s: %q cannot be a namespace's name, which has lower-case letters, digits and hyphens",
			o.documents[at].Source, obj.Namespace)
	}
	if obj.Name == "" {
		obj.Name = fmt.Sprint(obj.GenerateName, at)
		o.warnings.Insert("Objects with generateName got stand-in names, so their real partitions may differ.")
	}
	if res.IsNamespace() {
		metav1.SetMetaDataLabel(&obj.ObjectMeta, corev1.LabelMetadataName, obj.Name)
	}
	for i, ref := range obj.OwnerReferences {
		owner := res.OwnerFor(ref)
		if owner == nil {
			continue
		}
		id := identity{GroupKind: owner.GroupVersionKind().GroupKind(), name: ref.Name}
		if owner.Namespaced {
			id.namespace = obj.Namespace
		}
		if uid, ok := o.standIns[id]; ok {
			obj.OwnerReferences[i].UID = uid
		}
	}
	return obj, nil
}

// NamespaceLabels returns a look-up of namespaces' labels. One that is not among the documents has
// only the label of its name.
func (o *Objects) NamespaceLabels(
	_ context.Context, selector *metav1.LabelSelector,
) (func(name string) map[string]string, error) {
	known := map[string]map[string]string{}
	for _, doc := range o.documents {
		if doc.GroupVersionKind() != corev1.SchemeGroupVersion.WithKind("Namespace") {
			continue
		}
		meta, err := doc.meta()
		if err != nil {
			return nil, err
		}
		metav1.SetMetaDataLabel(&meta, corev1.LabelMetadataName, meta.Name)
		known[meta.Name] = meta.Labels
	}
	keys := sets.KeySet(selector.MatchLabels)
	for _, requirement := range selector.MatchExpressions {
		keys.Insert(requirement.Key)
	}
	byNameOnly := keys.Delete(corev1.LabelMetadataName).Len() == 0
	return func(name string) map[string]string {
		if known[name] == nil {
			known[name] = map[string]string{corev1.LabelMetadataName: name}
			if !byNameOnly {
				o.warnings.Insert(
					fmt.Sprintf("Namespace %s is not among the files, so namespaceSelector sees no label on it but its name.", name),
				)
			}
		}
		return known[name]
	}, nil
}

// Rings returns the Rings that have a UID, which shows that they were saved from a cluster.
func (o *Objects) Rings() ([]v1alpha1.Ring, error) {
	var rings []v1alpha1.Ring
	for _, doc := range o.documents {
		if doc.GroupVersionKind() != v1alpha1.GroupVersion.WithKind(ringKind) || doc.GetUID() == "" {
			continue
		}
		var ring v1alpha1.Ring
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(doc.Object, &ring); err != nil {
			return nil, fmt.Errorf("%s: %w", doc.Source, err)
		}
		rings = append(rings, ring)
	}
	return rings, nil
}

// TakeWarnings returns and clears the warnings about how the visited objects may differ from a cluster's.
func (o *Objects) TakeWarnings() []string {
	defer clear(o.warnings)
	return sets.List(o.warnings)
}
