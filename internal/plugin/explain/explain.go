// Package explain says what each Ring makes of one object, and who reconciles it.
package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Report is the output of kubectl signet explain.
type Report struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Creator   string `json:"creator,omitempty"`
	// DeletionTimestamp is set while the object is being deleted.
	DeletionTimestamp *time.Time `json:"deletionTimestamp,omitempty"`
	// DeletionGracePeriodSeconds is how long before DeletionTimestamp the deletion was asked for.
	DeletionGracePeriodSeconds int64       `json:"deletionGracePeriodSeconds,omitempty"`
	Finalizers                 []Finalizer `json:"finalizers,omitempty"`
	Rings                      []Ring      `json:"rings"`
	// Problems are those that belong to no existing Ring.
	Problems []Problem `json:"problems,omitempty"`
}

// Finalizer is something that the object's deletion waits for, or would.
type Finalizer struct {
	Name     string `json:"name"`
	WaitsFor string `json:"waitsFor"`
}

// Ring is what one Ring makes of the object.
type Ring struct {
	Name    string `json:"name"`
	InScope bool   `json:"inScope"`
	// Reason says why it is in scope, or why not.
	Reason string `json:"reason"`
	// Key is that of the root of the object's family.
	Key string `json:"key,omitempty"`
	// Partition is the one that the object is stamped with. TargetPartition is set if it belongs in another.
	Partition       *int    `json:"partition,omitempty"`
	TargetPartition *int    `json:"targetPartition,omitempty"`
	Holder          *Holder `json:"holder,omitempty"`
	// Held is whether it has a holder that is not known to have stopped.
	Held       bool        `json:"held"`
	Owner      *Owner      `json:"owner,omitempty"`
	Dependents []Dependent `json:"dependents,omitempty"`
	// Condition is the one that a Builtin ring keeps on the object, as "Reason: message".
	Condition string    `json:"condition,omitempty"`
	Problems  []Problem `json:"problems,omitempty"`
}

// Holder is the member that the table gives the object to.
type Holder struct {
	Name  string        `json:"name"`
	State cluster.State `json:"state"`
}

// Owner is the owner that the object names.
type Owner struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Missing is whether it is known not to exist.
	Missing bool `json:"missing,omitempty"`
	// ByExpression is whether a nameExpression names it, rather than an ownerReference of the object's own.
	ByExpression bool `json:"byExpression,omitempty"`
	// NoReference says why the object has no reference to it, and so will not be deleted with it.
	NoReference string `json:"noReference,omitempty"`
}

// Problem is something wrong, and what to do about it.
type Problem struct {
	Message  string `json:"message"`
	NextStep string `json:"nextStep"`
}

// Covered reports whether the object is in the scope of any Ring.
func (r Report) Covered() bool {
	return slices.ContainsFunc(r.Rings, func(ring Ring) bool { return ring.InScope })
}

// Unheld reports whether a Ring has the object in scope but no live holder for it.
func (r Report) Unheld() bool {
	return slices.ContainsFunc(r.Rings, func(ring Ring) bool { return ring.InScope && !ring.Held })
}

// Object explains the object of a type, named as kubectl names types.
func Object(ctx context.Context, c *cluster.Cluster, typeName string, key types.NamespacedName) (Report, error) {
	obj, err := read(ctx, c, typeName, key)
	if err != nil {
		return Report{}, err
	}
	// Stamps can outlive the CRD, and are then all the more in need of explaining.
	stampedBy := stamp.RingsOn(obj)
	rings, err := c.Rings(ctx)
	if err != nil && (!errors.Is(err, cluster.ErrNoCRD) || len(stampedBy) == 0) {
		return Report{}, err
	}
	report := Report{
		Kind: obj.Resource.Kind, Namespace: obj.Namespace, Name: obj.Name,
		Creator: obj.Annotations[v1alpha1.AnnotationCreatedBy], Rings: []Ring{},
	}
	if obj.Deleting() {
		report.DeletionTimestamp = new(obj.DeletionTimestamp.UTC())
		report.DeletionGracePeriodSeconds = ptr.Deref(obj.DeletionGracePeriodSeconds, 0)
	}
	waits := map[string]string{}
	for _, ring := range rings {
		in := &inquiry{cluster: c, obj: obj, Ring: Ring{Name: ring.Name}}
		if err := in.run(ctx, &ring); err != nil {
			return Report{}, fmt.Errorf("for Ring %s: %w", ring.Name, err)
		}
		if res := in.obj.Resource; res.Finalizer != "" && in.InScope {
			waits[res.Finalizer] = in.finalizerWait()
		}
		report.Rings = append(report.Rings, in.Ring)
		stampedBy = slices.DeleteFunc(stampedBy, func(name string) bool { return name == ring.Name })
	}
	for _, gone := range stampedBy {
		waits[v1alpha1.ObjectFinalizer(gone)] = "Ring " + gone + ", which no longer exists"
		report.Problems = append(report.Problems, Problem{
			"It carries stamps of Ring " + gone + ", which does not exist.", "Run kubectl signet cleanup " + gone,
		})
	}
	for _, name := range obj.Finalizers {
		if waits[name] == "" {
			waits[name] = foreignFinalizerWait(name)
		}
		report.Finalizers = append(report.Finalizers, Finalizer{name, waits[name]})
	}
	return report, nil
}

// read fetches the whole object, for its conditions.
func read(ctx context.Context, c *cluster.Cluster, typeName string, key types.NamespacedName) (*stamp.Object, error) {
	mapping, ok := c.Catalog.Find(typeName)
	if !ok {
		return nil, fmt.Errorf("the cluster has no resource type %q. See kubectl api-resources", typeName)
	}
	if !mapping.Namespaced {
		key.Namespace = ""
	}
	obj, err := c.Objects.Get(ctx, &stamp.Resource{Mapping: mapping, ReadsBody: true}, key)
	switch {
	case err != nil || obj != nil:
		return obj, err
	case mapping.Namespaced:
		return nil, fmt.Errorf("%s %q not found in namespace %s. Check the name, -n and --context", mapping.GroupResource(), key.Name, key.Namespace)
	default:
		return nil, fmt.Errorf("%s %q not found. Check the name and --context", mapping.GroupResource(), key.Name)
	}
}
