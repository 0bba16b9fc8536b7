package equivalence_test

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// outcome is a state less its stamps and all that differs between two runs anyway. It maps each
// object's name to the paths and values of its fields.
type outcome map[string]map[string]string

var (
	// ignored fields are left out. Who manages a field shows in what server-side apply does next.
	ignored = []string{"apiVersion", "kind", "metadata.name", "metadata.resourceVersion", "metadata.managedFields"}
	// Fields with one of these endings hold a time or an address, so only their presence is compared.
	masked = []string{"Time", "Timestamp", "clusterIP", "clusterIPs[0]"}

	uidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

func (s state) outcome(n namespace) (outcome, error) {
	// A UID stands for the object that has it now, so that of an earlier object of the same name differs.
	names := map[string]string{}
	for _, obj := range s {
		names[string(obj.GetUID())] = nameOf(obj)
	}
	nameUID := func(uid string) string { return "<UID of " + cmp.Or(names[uid], "an object that has gone") + ">" }

	alike := map[string][]map[string]string{}
	for _, obj := range s {
		content, err := s.withoutStamps(obj, n.ring)
		if err != nil {
			return nil, err
		}
		fields := map[string]string{}
		flatten("", content, func(path, value string) {
			if slices.ContainsFunc(masked, func(ending string) bool { return strings.HasSuffix(path, ending) }) {
				value = "<set>"
			}
			fields[path] = uidPattern.ReplaceAllStringFunc(strings.ReplaceAll(value, n.name, "<namespace>"), nameUID)
		})
		alike[nameOf(obj)] = append(alike[nameOf(obj)], fields)
	}

	// Pods with generated names are told apart by their content.
	result := outcome{}
	for name, objects := range alike {
		slices.SortFunc(objects, func(a, b map[string]string) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		for i, fields := range objects {
			result[name+strings.Repeat("*", i)] = fields
		}
	}
	return result, nil
}

// withoutStamps leaves in a reference that the Ring does not ask for, and a condition that has taken
// the first place from another, so that they show as differences.
func (s state) withoutStamps(original client.Object, ring string) (map[string]any, error) {
	obj := original.DeepCopyObject().(client.Object)
	isStamp := func(key string) bool { return strings.HasPrefix(key, ring+"."+v1alpha1.Domain+"/") }
	maps.DeleteFunc(obj.GetLabels(), func(key, _ string) bool { return isStamp(key) })
	delete(obj.GetAnnotations(), v1alpha1.AnnotationCreatedBy)
	obj.SetFinalizers(slices.DeleteFunc(obj.GetFinalizers(), isStamp))
	if owner := s.wantedOwner(obj); owner != nil && ring != "" {
		obj.SetOwnerReferences(slices.DeleteFunc(obj.GetOwnerReferences(), refersTo(owner)))
	}

	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return nil, err
	}
	status, _ := content["status"].(map[string]any)
	conditions, _ := status["conditions"].([]any)
	at := slices.IndexFunc(conditions, func(c any) bool { return isStamp(c.(map[string]any)["type"].(string)) })
	if at >= 0 {
		status["conditions"] = slices.Delete(conditions, at, at+1)
	}
	if at == 0 && len(conditions) > 1 {
		status["firstCondition"] = "Signet's"
	}
	return content, nil
}

func flatten(path string, value any, add func(path, value string)) {
	if slices.Contains(ignored, path) {
		return
	}
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, item := range value {
			flatten(strings.TrimPrefix(path+"."+key, "."), item, add)
		}
	case []any:
		for i, item := range value {
			flatten(fmt.Sprintf("%s[%d]", path, i), item, add)
		}
	default:
		add(path, fmt.Sprint(value))
	}
}

func (got outcome) differences(want outcome) (found []finding) {
	for _, name := range keysOfBoth(got, want) {
		switch {
		case got[name] == nil:
			found = append(found, finding{name, "is missing"})
		case want[name] == nil:
			found = append(found, finding{name, "should not exist"})
		default:
			for _, path := range keysOfBoth(got[name], want[name]) {
				if got, want := got[name][path], want[name][path]; got != want {
					found = append(found, finding{name + " " + path, fmt.Sprintf("is %q, want %q", got, want)})
				}
			}
		}
	}
	return found
}

func keysOfBoth[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
