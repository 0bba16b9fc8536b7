package checker

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/test/chaos/history"
)

// Ring is a Ring with one kind of root and one of dependent, and all the objects of its namespace.
type Ring struct {
	Name       string
	Builtin    bool
	Partitions uint64
	// KeyLabel is the label that holds a root's key. RootKind is <group>/<Kind>.
	KeyLabel, RootKind string
	Roots, Dependents  []Object
	// Unedited has the resourceVersions that the roots which nobody edits had before the faults, by name.
	Unedited map[string]string
}

// Object is what the checker needs of an object.
type Object struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// AtRest checks what must come to hold once the faults and the load have stopped.
func AtRest(records []history.Record, rings []Ring) Verdict {
	intents, finalized := map[types.UID]history.Record{}, map[types.UID]bool{}
	replaced := map[string]time.Time{}
	for _, r := range records {
		switch r.Type {
		case history.Replaced:
			replaced[r.Name] = r.At
		case history.Intended:
			intents[r.Object] = r
		case history.Finalized:
			finalized[r.Object] = true
		}
	}

	var verdict Verdict
	live := map[types.UID]Object{}
	for _, ring := range rings {
		for _, obj := range slices.Concat(ring.Roots, ring.Dependents) {
			live[obj.UID] = obj
		}
		ring.check(&verdict)
	}
	for _, uid := range slices.Sorted(maps.Keys(intents)) {
		intent := intents[uid]
		obj, exists := live[uid]
		// A deleted Ring takes its references off, also from a dependent whose turn to go has not come yet.
		released := len(obj.OwnerReferences) == 0 && replaced[obj.Namespace].After(intent.At)
		mustGo := intent.Fate == history.Goes || (intent.Fate == history.Follows && !released)
		switch {
		case intent.Fate == history.Stays && (!exists || obj.DeletionTimestamp != nil):
			verdict.add(Kept, "%s was deleted", intent.Name)
		case exists && (mustGo || obj.DeletionTimestamp != nil):
			verdict.add(Gone, "%s is still there, with finalizers %v and labels %v", intent.Name, obj.Finalizers, obj.Labels)
		case exists && obj.Annotations[history.AnnotationEdit] != intent.Edit:
			verdict.add(Kept, "%s has lost edit %s", intent.Name, intent.Edit)
		case !exists && intent.Held && !finalized[uid]:
			verdict.add(Finalized, "%s went without a member finalizing it", intent.Name)
		}
	}
	return verdict
}

func (r Ring) check(verdict *Verdict) {
	owners := map[string]Object{}
	for _, root := range r.Roots {
		owners[root.Name] = root
		if root.DeletionTimestamp == nil {
			r.checkMember(root, r.partition(root.Labels[r.KeyLabel]), verdict)
			r.checkCondition(root, verdict)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Unedited)) {
		if root := owners[name]; root.ResourceVersion != r.Unedited[name] {
			verdict.add(NotRewritten, "%s went from version %s to %q, and has labels %v", name, r.Unedited[name],
				root.ResourceVersion, root.Labels)
		}
	}
	for _, obj := range r.Dependents {
		name := obj.Labels[history.LabelOwner]
		switch owner, found := owners[name]; {
		case obj.DeletionTimestamp != nil:
		case name == "":
			if len(obj.Finalizers)+len(obj.OwnerReferences) > 0 || r.stamp(obj, "partition") != "" {
				verdict.add(Stamped, "%s names no owner, but has labels %v, finalizers %v and owners %v", obj.Name, obj.Labels,
					obj.Finalizers, obj.OwnerReferences)
			}
		case !found:
			r.checkMember(obj, r.partition(r.RootKind+"/"+obj.Namespace+"/"+name), verdict)
		default:
			r.checkMember(obj, r.partition(owner.Labels[r.KeyLabel]), verdict)
			// A reference that outlived an earlier Ring is no longer marked as Signet's.
			if marked := r.stamp(obj, "owner"); !refersTo(obj, owner) || (marked != "" && marked != string(owner.UID)) {
				verdict.add(Stamped, "%s should be owned by %s, but has labels %v and owners %v", obj.Name, name, obj.Labels,
					obj.OwnerReferences)
			}
		}
	}
}

// checkMember checks a live object that belongs in the Ring.
func (r Ring) checkMember(obj Object, partition string, verdict *Verdict) {
	if r.stamp(obj, "partition") != partition || r.stamp(obj, "drain") != "" {
		verdict.add(Stamped, "%s should be at rest in partition %s, but has labels %v", obj.Name, partition, obj.Labels)
	}
	finalizer := history.Finalizer
	if r.Builtin {
		finalizer = r.Name + ".signet.dev/finalizer"
	}
	if !slices.Contains(obj.Finalizers, finalizer) {
		verdict.add(Stamped, "%s lacks the finalizer %s", obj.Name, finalizer)
	}
	if edit, seen := obj.Annotations[history.AnnotationEdit], obj.Annotations[history.AnnotationReconciled]; !r.Builtin &&
		seen != edit {
		verdict.add(Reconciled, "%s is at edit %s, but reconciled to %q", obj.Name, edit, seen)
	}
}

// checkCondition requires a Builtin ring's root to tell its present partition and dependents.
func (r Ring) checkCondition(root Object, verdict *Verdict) {
	if !r.Builtin {
		return
	}
	partition, dependents := r.stamp(root, "partition"), 0
	for _, obj := range r.Dependents {
		if refersTo(obj, root) && r.stamp(obj, "partition") == partition {
			dependents++
		}
	}
	want := fmt.Sprintf("In partition %s, with %d dependent", partition, dependents)
	if !slices.ContainsFunc(root.Status.Conditions, func(c metav1.Condition) bool {
		return c.Type == r.Name+".signet.dev/Reconciled" && c.Status == metav1.ConditionTrue &&
			strings.HasPrefix(c.Message, want)
	}) {
		verdict.add(Reconciled, "%s should say %q, but has conditions %v", root.Name, want, root.Status.Conditions)
	}
}

func (r Ring) stamp(obj Object, name string) string { return obj.Labels[r.Name+".signet.dev/"+name] }

func (r Ring) partition(key string) string {
	sum := sha256.Sum256([]byte(key))
	return strconv.FormatUint(binary.BigEndian.Uint64(sum[:])%r.Partitions, 10)
}

func refersTo(obj, owner Object) bool {
	return slices.ContainsFunc(obj.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == owner.UID })
}
