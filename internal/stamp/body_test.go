package stamp

import (
	"strings"
	"testing"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

func keyedBy(t *testing.T, source string) *Resource {
	t.Helper()
	key, err := compileExpression(source, "key")
	if err != nil {
		t.Fatal(err)
	}
	return &Resource{key: key}
}

func TestPickedFieldsGiveTheSameKeyAsTheWholeObject(t *testing.T) {
	bodies := []string{
		`{"spec":{"a":"x","b":{"c":"y","d":1},"list":[{"a":"z"},"a"],"a.b*":"odd","bulk":"BULK"},"data":{"k":"BULK"}}`,
		`{ "spec" : { "\u0061" : "escaped", "b" : {} } }`,
		`{"spec":{"a":null,"b":["c"],"list":{}}}`, `{"spec":{"b":"c"}}`, `{"spec":{}}`, `{"spec":null}`, `{"spec":3}`, `{}`,
	}
	for source, needsBulk := range map[string]bool{
		`object.spec.a`: false, `object.spec['a.b*']`: false, `object.?spec.?b.?c`: false, `object.spec.list[0].a`: false,
		`has(object.spec) && has(object.spec.b) ? object.spec.b.c : 'none'`: false,
		`'c' in object.spec.b ? 'in' : 'out'`:                               false,
		`object.spec != null && object.spec.a != null ? object.spec.a : ''`: false,
		`object.?spec.orValue({}).?a.orValue('none')`:                       false,
		`string(size(object.spec.b)) + object.spec.b.c`:                     false,
		`has(object.spec.b.c) ? string(object.spec.b.d + 1) : 'none'`:       false,
		`string(size(object.spec))`:                                         true,
		`object.spec[object.spec.a]`:                                        true,
		`object.map(name, name).join()`:                                     true,
	} {
		res := keyedBy(t, source)
		for i, body := range bodies {
			whole, picked := &Object{Resource: res}, &Object{Resource: res, EncodedBody: res.BodyFields().From(body)}
			if err := utiljson.Unmarshal([]byte(body), &whole.Body); err != nil {
				t.Fatal(err)
			}
			var ofWhole, ofPicked Diagnostics
			want, got := (&Rules{}).evaluate(res.key, whole, &ofWhole, ""), (&Rules{}).evaluate(res.key, picked, &ofPicked, "")
			if got != want || len(ofPicked.Warnings) != len(ofWhole.Warnings) {
				t.Errorf("%s on %s: got %q %v, want %q %v", source, body, got, ofPicked.Warnings, want, ofWhole.Warnings)
			}
			if i == 0 && strings.Contains(string(picked.EncodedBody), "BULK") != needsBulk {
				t.Errorf("%s keeps %s", source, picked.EncodedBody)
			}
		}
	}
}

func TestOnlyAnnotationsThatAreReadAreKept(t *testing.T) {
	for source, want := range map[string]bool{
		`object.metadata.annotations['team']`: true, `'team' in object.metadata.annotations ? 'a' : 'b'`: true,
		`object.metadata.annotations.map(k, k).join()`: true, `string(size(object.metadata))`: true,
		`object.metadata.annotations['other']`: false, `object.metadata.labels['team']`: false,
	} {
		if got := keyedBy(t, source).ReadsAnnotation("team"); got != want {
			t.Errorf("%s: got %v", source, got)
		}
	}
}
