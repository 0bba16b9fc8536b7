package v1alpha1_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Stored objects depend on these. They were worked out with sha256sum.
func TestPartitionOfNeverChanges(t *testing.T) {
	for _, c := range []struct {
		key              string
		partitions, want int
	}{
		{"apps/Deployment/shop/storefront", 360, 135},
		{"/ConfigMap/default/settings", 360, 104},
		{"/Namespace//shop", 1024, 803},
		{"tenant-a", 7, 6},
		{"müller", 1, 0},
	} {
		if got := v1alpha1.PartitionOf(c.key, c.partitions); got != c.want {
			t.Errorf("PartitionOf(%q, %d) = %d, want %d", c.key, c.partitions, got, c.want)
		}
	}
}

func TestParsePartitionSet(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "7": "7", "0-119,300": "0-119,300", "3,1,2": "1-3", "1-2, 2-4": "1-4", "0-1023": "0-1023", "63,64": "63-64",
	} {
		if set, err := v1alpha1.ParsePartitionSet(text); err != nil || set.String() != want {
			t.Errorf("ParsePartitionSet(%q) = %q, %v; want %q", text, set, err, want)
		}
	}
	for _, text := range []string{
		",", "1,", "-1", "2-1", "1024", "0-1024", "01", "+1", "a", "1-2-3", "1e2", strings.Repeat("0-1023,", 2000) + "1",
	} {
		if set, err := v1alpha1.ParsePartitionSet(text); err == nil {
			t.Errorf("ParsePartitionSet(%.20q) = %q, want an error", text, set)
		}
	}
}

func TestPartitionSetAgreesWithSlices(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(name string) (set v1alpha1.PartitionSet, members []int) {
			members = rapid.SliceOf(rapid.IntRange(0, v1alpha1.MaxPartitions-1)).Draw(t, name)
			for _, p := range members {
				set.Insert(p)
			}
			return set, members
		}
		a, inA := draw("a")
		b, inB := draw("b")
		union, difference, intersection := a.Union(b), a.Difference(b), a.Intersection(b)
		for _, p := range slices.Concat(inA, inB, []int{-1, 0, 500, v1alpha1.MaxPartitions}) {
			x, y := slices.Contains(inA, p), slices.Contains(inB, p)
			if union.Has(p) != (x || y) || difference.Has(p) != (x && !y) || intersection.Has(p) != (x && y) {
				t.Fatalf("partition %d is wrong in an operation on %q and %q", p, a, b)
			}
		}
		slices.Sort(inA)
		inA = slices.Compact(inA)
		if !slices.Equal(slices.Collect(a.All()), inA) || a.Len() != len(inA) {
			t.Fatalf("%q is not %v", a, inA)
		}
		if again, err := v1alpha1.ParsePartitionSet(a.String()); err != nil || again != a {
			t.Fatalf("%q reads back as %q, %v", a, again, err)
		}
	})
}

func TestParseAnswer(t *testing.T) {
	parse := func(applied, held string) (v1alpha1.Answer, error) {
		return v1alpha1.ParseAnswer(map[string]string{"signet.dev/applied": applied, "signet.dev/held": held})
	}
	if got, err := parse("abc/7", "0-2"); err != nil ||
		got != (v1alpha1.Answer{RingUID: "abc", Epoch: 7, Held: v1alpha1.FirstPartitions(3)}) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, bad := range [][2]string{
		{"abc", ""}, {"/7", ""}, {"abc/", ""}, {"abc/-1", ""}, {"abc/7/8", ""}, {"abc/7", "all"},
	} {
		if got, err := parse(bad[0], bad[1]); err == nil {
			t.Errorf("%q gives %+v, want an error", bad, got)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add("abc/7", "0-119,300")
	f.Add("", "5-1")
	f.Fuzz(func(t *testing.T, applied, held string) {
		answer, err := v1alpha1.ParseAnswer(map[string]string{
			v1alpha1.AnnotationApplied: applied, v1alpha1.AnnotationHeld: held,
		})
		if err != nil {
			return
		}
		if again, err := v1alpha1.ParseAnswer(answer.Annotations()); err != nil || again != answer {
			t.Fatalf("%+v reads back as %+v, %v", answer, again, err)
		}
	})
}
