package stamp_test

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/signet-k8s/signet/internal/stamp"
)

func TestStampingProperties(t *testing.T) { rapid.Check(t, stampingProperties(t)) }

func FuzzStamp(f *testing.F) {
	// rapid skips an input that runs out before its last draw, so the seed is long.
	seed := make([]byte, 4096)
	_, _ = rand.NewChaCha8([32]byte{}).Read(seed) // It never fails.
	f.Add(seed)
	f.Fuzz(rapid.MakeFuzz(stampingProperties(f)))
}

// Whatever an object arrives with: the patch applies and gives the metadata that was decided, others'
// entries survive, and a second pass changes nothing.
func stampingProperties(tb testing.TB) func(*rapid.T) {
	c := newCluster(tb, familyRing)
	c.create("apps", "{name: a, labels: {tenant: t}}")
	c.create("parts", "{name: b, labels: {app: a}}")
	return func(t *rapid.T) {
		c.t = t // A fuzz target must not use its F.
		res := rapid.SampledFrom(c.Resources).Draw(t, "resource")
		obj, old := drawObject(t, res), drawObject(t, res)
		old.UID = "stored"
		for name, pass := range map[string]func(*stamp.Object) stamp.Metadata{
			"create": func(o *stamp.Object) stamp.Metadata {
				goal, _ := c.Goal(o, c.AdmissionOwners(c.get))
				m, _ := c.OnCreate(o, goal, "al/ice~")
				return m
			},
			"update": func(o *stamp.Object) stamp.Metadata {
				m, _ := c.OnUpdate(old, o)
				return m
			},
			"backfill": func(o *stamp.Object) stamp.Metadata { return c.next(o).Meta },
		} {
			m := pass(obj)
			patched := applyPatch(t, obj, m, name == "backfill")
			if !patched.Carries(m) {
				t.Fatalf("%s: the patch gives %+v, not %+v", name, patched.ObjectMeta, m)
			}
			if again, err := patched.JSONPatch(pass(patched)); again != nil || err != nil {
				t.Fatalf("%s: a second pass gives %s, %v", name, again, err)
			}
			marked := []string{obj.Labels[ownerLabel]}
			if name == "update" {
				marked = append(marked, old.Labels[ownerLabel])
			}
			checkOthersSurvive(t, obj, patched, marked)
		}
	}
}

func drawObject(t *rapid.T, res *stamp.Resource) *stamp.Object {
	words := rapid.SampledFrom([]string{
		"", "a", "b", "7", "007", "9999", "requested", "released", "true", "a/b~c", "\x00\n\"é",
	})
	entries := func(name string, keys ...string) map[string]string {
		return rapid.MapOfN(rapid.SampledFrom(keys), words, 0, 4).Draw(t, name)
	}
	obj := &stamp.Object{Resource: res, ObjectMeta: metav1.ObjectMeta{
		Name:        rapid.SampledFrom([]string{"", "x"}).Draw(t, "name"),
		Labels:      entries("labels", "app", "tenant", "their~/label", partitionLabel, drainLabel, ownerLabel),
		Annotations: entries("annotations", "their/note", "signet.dev/keep", "signet.dev/created-by"),
		Finalizers:  rapid.SliceOfN(rapid.SampledFrom([]string{finalizer, "example.com/theirs"}), 0, 3).Draw(t, "finalizers"),
	}}
	for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"a", "b", "7"}), 0, 3, rapid.ID).
		Draw(t, "owners") {
		obj.OwnerReferences = append(obj.OwnerReferences, metav1.OwnerReference{
			APIVersion: "test.example/v1", Kind: rapid.SampledFrom([]string{"App", "Part", "Other"}).Draw(t, "kind"),
			Name: name, UID: types.UID(name), Controller: rapid.Ptr(rapid.Bool(), true).Draw(t, "controller"),
		})
	}
	return obj
}

func applyPatch(t *rapid.T, obj *stamp.Object, m stamp.Metadata, merge bool) *stamp.Object {
	must := func(data []byte, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	document := must(json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: obj.ObjectMeta}))
	if merge {
		document = must(jsonpatch.MergePatch(document, must(obj.MergePatch(m))))
	} else if text := must(obj.JSONPatch(m)); text != nil {
		patch, err := jsonpatch.DecodePatch(text)
		must(nil, err)
		for _, operation := range patch {
			if path, err := operation.Path(); err != nil || !strings.HasPrefix(path, "/metadata/") {
				t.Fatalf("touches %s, %v", path, err)
			}
		}
		document = must(patch.Apply(document))
	}
	var patched metav1.PartialObjectMetadata
	must(nil, json.Unmarshal(document, &patched))
	return &stamp.Object{Resource: obj.Resource, ObjectMeta: patched.ObjectMeta}
}

// checkOthersSurvive takes the UIDs that an owner label marks as Signet's.
func checkOthersSurvive(t *rapid.T, before, after *stamp.Object, marked []string) {
	for _, pair := range [][2]map[string]string{{before.Labels, after.Labels}, {before.Annotations, after.Annotations}} {
		for key, value := range pair[0] {
			if kept, ok := pair[1][key]; !strings.Contains(key, "signet.dev/") && (!ok || kept != value) {
				t.Fatalf("lost %s", key)
			}
		}
	}
	if slices.Contains(before.Finalizers, "example.com/theirs") &&
		!slices.Contains(after.Finalizers, "example.com/theirs") {
		t.Fatal("lost their finalizer")
	}
	for _, ref := range before.OwnerReferences {
		theirs := !slices.Contains(marked, string(ref.UID)) || (ref.Controller != nil && *ref.Controller)
		if theirs && !slices.ContainsFunc(after.OwnerReferences,
			func(kept metav1.OwnerReference) bool { return kept.UID == ref.UID }) {
			t.Fatalf("lost their reference to %s", ref.Name)
		}
	}
}
