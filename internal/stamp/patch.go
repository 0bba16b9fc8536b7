package stamp

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// JSONPatch returns the patch that gives the object under admission that metadata, or nil if it has it.
func (o *Object) JSONPatch(m Metadata) ([]byte, error) {
	var patch jsonPatch
	patch.setMap("labels", o.Labels, m.Labels)
	patch.setMap("annotations", o.Annotations, m.Annotations)
	var err error
	if !slices.Equal(o.Finalizers, m.Finalizers) {
		err = setList(&patch, "finalizers", m.Finalizers)
	}
	if err == nil && !sameReferences(o.OwnerReferences, m.OwnerReferences) {
		err = setList(&patch, "ownerReferences", m.OwnerReferences)
	}
	if err != nil || patch == nil {
		return nil, err
	}
	return append(patch, ']'), nil
}

// jsonPatch is a JSON patch without its closing bracket. It is written out directly, because
// encoding it by reflection took as long as working it out.
type jsonPatch []byte

// operation appends one on a path below /metadata. A nil value removes what is there.
func (p *jsonPatch) operation(path string, value []byte) {
	text := *p
	if text == nil {
		text = append(make([]byte, 0, 128), '[')
	} else {
		text = append(text, ',')
	}
	text = gjson.AppendJSONString(append(text, `{"path":`...), "/metadata/"+path)
	if value == nil {
		text = append(text, `,"op":"remove"}`...)
	} else {
		text = append(text, `,"op":"add","value":`...)
		text = append(append(text, value...), '}')
	}
	*p = text
}

func (p *jsonPatch) setMap(field string, from, to map[string]string) {
	if len(from) == 0 && len(to) > 0 {
		p.operation(field, []byte("{}"))
	}
	for _, key := range changedKeys(from, to) {
		var text []byte
		if value, kept := to[key]; kept {
			text = gjson.AppendJSONString(nil, value)
		}
		p.operation(field+"/"+pointerEscaper.Replace(key), text)
	}
}

func setList[T string | metav1.OwnerReference](p *jsonPatch, field string, list []T) (err error) {
	var text []byte
	if len(list) > 0 {
		text, err = json.Marshal(list)
	}
	p.operation(field, text)
	return err
}

// MergePatch returns a JSON merge patch that gives a stored object that metadata. It applies only
// to the version that was read, which keeps others' changes to the two lists safe.
func (o *Object) MergePatch(m Metadata) ([]byte, error) {
	var patch struct {
		Metadata struct {
			ResourceVersion string                   `json:"resourceVersion"`
			Labels          map[string]*string       `json:"labels,omitempty"`
			Finalizers      *[]string                `json:"finalizers,omitempty"`
			OwnerReferences *[]metav1.OwnerReference `json:"ownerReferences,omitempty"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = o.ResourceVersion
	patch.Metadata.Labels = map[string]*string{}
	for _, key := range changedKeys(o.Labels, m.Labels) {
		if value, kept := m.Labels[key]; kept {
			patch.Metadata.Labels[key] = &value
		} else {
			patch.Metadata.Labels[key] = nil
		}
	}
	if !slices.Equal(o.Finalizers, m.Finalizers) {
		patch.Metadata.Finalizers = &m.Finalizers
	}
	if !sameReferences(o.OwnerReferences, m.OwnerReferences) {
		patch.Metadata.OwnerReferences = &m.OwnerReferences
	}
	return json.Marshal(patch)
}

// changedKeys returns, in order, the keys that are new, changed or gone.
func changedKeys(from, to map[string]string) (keys []string) {
	for key := range from {
		if _, kept := to[key]; !kept {
			keys = append(keys, key)
		}
	}
	for key, value := range to {
		if old, ok := from[key]; !ok || old != value {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
