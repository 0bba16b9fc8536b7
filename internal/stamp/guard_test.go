package stamp_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
)

func TestAReferenceWithoutALabel(t *testing.T) {
	c := newCluster(t, familyRing)
	c.create("apps", "{name: a}")
	unreadable := func(stamp.ID) (*stamp.Object, error) { return nil, errors.New("timeout") }
	for name, test := range map[string]struct {
		names, reference string
		get              stamp.Getter
		want             string
	}{
		"to the live owner":           {"a", ref("App", "a", false), c.get, "a"},
		"to an owner that is gone":    {"b", ref("App", "b", false), c.get, ""},
		"to an owner that is unread":  {"b", ref("App", "b", false), unreadable, "b"},
		"to an owner that is unnamed": {"a", ref("App", "b", false), c.get, "b"},
		"to a controller":             {"b", ref("App", "b", true), c.get, "b"},
	} {
		part := c.object("parts", "{name: p, labels: {app: "+test.names+"}, ownerReferences: ["+test.reference+"]}")
		m, _ := c.Guard(nil, part, "alice", test.get)
		want(t, "what is left of a reference "+name, owners(part.With(m)), test.want)
	}
}

func TestNameFields(t *testing.T) {
	for expression, fields := range map[string]string{
		"object.metadata.labels['app']":                             "[[metadata labels app]]",
		"object.metadata.?labels[?'app'].orValue(object.spec.name)": "[[metadata labels app] [spec name]]",
		"'app' in object.metadata.labels ? " +
			"'a' : 'b'": "[[metadata labels app]]",
		"object.spec.a.b + " +
			"object.spec.a[object.metadata.name]": "[[spec a] [metadata name]]",
		"has(object.metadata.labels) && 'app' in object.metadata.labels ? " +
			"object.metadata.labels.app : ''": "[[metadata labels app]]",
		"has(object.spec) && object.spec.a != null && object.spec.?a.hasValue() ? object.spec.a.b : ''": "[[spec a b]]",
		"has(object.spec) && has(object.spec.a) ? 'a' : 'b'":                                            "[[spec a]]",
		"object.spec.targets[0].name":                                                                   "[[spec targets]]",
		"[object].map(o, o.metadata.name)[0] + object.metadata.name":                                    "[[]]",
	} {
		c := newCluster(
			t,
			fmt.Sprintf(
				"resources: [{resource: apps}, {resource: parts, version: v1, owners: [{resource: apps, nameExpression: %q}]}]",
				expression,
			),
		)
		want(t, "what "+expression+" reads", fmt.Sprint(c.object("parts", "{}").Resource.NameFields()), fields)
	}
}

func TestAnExpressionGoesThroughMapsInOrder(t *testing.T) {
	c := newCluster(
		t,
		`resources: [{resource: apps, version: v1, keyExpression: "object.metadata.labels.map(k, k).join() + `+
			`object.spec[0].transformList(k, v, v).join()"}]`,
	)
	app := c.object("apps", "{name: a, labels: {e: '', d: '', c: '', b: '', a: ''}}")
	app.Body = map[string]any{"spec": []any{map[string]any{"z": "4", "y": "3", "x": "2", "w": "1"}}}
	for range 20 {
		goal, _ := c.Goal(app, nil)
		want(t, "the key", goal.Key, "abcde1234")
	}
}

func TestAnObjectIsDrainedBeforeItLeavesIfItCouldReturnElsewhere(t *testing.T) {
	for key, drain := range map[string]string{"object.metadata.labels['tenant']": v1alpha1.DrainRequested, "": ""} {
		c := newCluster(
			t,
			fmt.Sprintf(
				"{members: {type: Leases}, objectSelector: {matchLabels: {in: 'yes'}}, resources: [{resource: apps, "+
					"keyExpression: %q}]}", key,
			),
		)
		app := c.create("apps", "{name: a, labels: {in: 'yes'}}")
		delete(app.Labels, "in")
		c.backfill(app)
		want(t, "the drain", app.Labels[drainLabel], drain)
		want(t, "whether it has a partition", app.Labels[partitionLabel] != "", drain != "")
		if drain != "" {
			c.Members.Release(app.Labels)
			c.backfill(app)
		}
		want(t, "the number of labels", len(app.Labels), 0)
	}
}
