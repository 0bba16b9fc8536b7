package stamp_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/internal/stamp"
)

// Parts own parts, by reference or by a label.
const nestedRing = `
resources:
- group: test.example
  resource: parts
  whenUnowned: Root
  owners: [{group: test.example, resource: parts, nameExpression: "object.metadata.labels['parent']"}]
`

func TestCompileOrdersAroundACycle(t *testing.T) {
	c := newCluster(t, `
resources:
- {resource: ds, owners: [{resource: cs}, {resource: ds}]}
- {resource: bs, owners: [{resource: cs}]}
- {resource: cs, owners: [{resource: bs}, {resource: as}]}
- {resource: as}
`)
	var got []string
	for _, res := range c.Resources {
		got = append(got, fmt.Sprint(res.Kind, len(res.Cycle)))
	}
	want(t, "the order, with the size of each cycle", strings.Join(got, " "), "A0 B2 C2 D1")
}

func TestAnObjectThatNamesItselfIsARoot(t *testing.T) {
	c := newCluster(t, nestedRing)
	a := c.object("parts", `{name: a, labels: {parent: a}}`)
	want(t, "the warnings", len(c.admit(a)), 0)
	want(t, "the claims", len(c.Claims(a)), 0)
}

func TestACycleIsCutAtOneObjectFromWhereverItIsEntered(t *testing.T) {
	for name, parents := range map[string]map[string]string{
		"of two":      {"b": "c", "c": "b"},
		"with a tail": {"a": "d", "b": "c", "c": "d", "d": "b"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, nestedRing)
			for name, parent := range parents {
				c.store(c.object("parts", fmt.Sprintf(`{name: %s, labels: {parent: %s}}`, name, parent)))
			}
			for _, obj := range c.objects {
				c.backfill(obj)
			}
			for _, obj := range c.objects {
				goal, err := c.Goal(obj, c.ReadOwners(c.get))
				want(t, "the error", err, nil)
				want(t, "the cut", goal.CutAt.Name, "b")
				want(t, "the partition", obj.Labels[partitionLabel], partitionOf("test.example/Part/ns/b"))
				want(t, "being settled", obj.Carries(c.Next(obj, goal).Meta), true)
				if obj.Name == "b" {
					want(t, "the owners at the cut", owners(obj), "")
					want(t, "the warnings at the cut", len(goal.Warnings), 1)
				} else {
					want(t, "the owners", owners(obj), parents[obj.Name])
				}
			}
		})
	}
}

func TestAReferenceToItselfIsCutUnlessItIsToANamesake(t *testing.T) {
	for uid, cut := range map[string]bool{"a": true, "earlier": false} {
		c := newCluster(t, nestedRing)
		a := c.store(c.object("parts",
			`{name: a, ownerReferences: [{apiVersion: test.example/v1, kind: Part, name: a, uid: `+uid+`}]}`))
		goal, err := c.Goal(a, c.ReadOwners(c.get))
		want(t, "the error", err, nil)
		want(t, "the cut", goal.CutFrom != nil, cut)
		want(t, "the owners", owners(a.With(c.Next(a, goal).Meta)), uid)
	}
}

func TestChainsHaveALimit(t *testing.T) {
	c := newCluster(t, nestedRing)
	var chain []*stamp.Object
	for i := range 66 {
		chain = append(chain, c.store(c.object("parts", fmt.Sprintf(`{name: p%d, labels: {parent: p%d}}`, i, max(i-1, 0)))))
	}
	_, err := c.Goal(chain[64], c.ReadOwners(c.get))
	want(t, "the error below 64 owners", err, nil)
	want(t, "the reads", c.reads, 64)
	_, err = c.Goal(chain[65], c.ReadOwners(c.get))
	want(t, "the error below 65 owners", fmt.Sprint(err), "the chain of owners is more than 64 objects long")
}
