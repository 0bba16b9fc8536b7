//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	usersPerRing = 3
	// A user keeps about this many objects.
	rootsPerUser   = 6
	dependentsEach = 12

	// A Leases ring also has roots that nobody edits.
	uneditedRoots, uneditedPrefix = 8, "unedited-"
)

// user creates, edits and deletes objects of its own, one request at a time, and records what it
// expects of each.
type user struct {
	*stage
	ring *ring
	name string
	dice *rand.Rand
	// keeper is an owner outside the Ring, which is never deleted.
	keeper metav1.OwnerReference

	serial            int
	roots, dependents []*item
}

// item is an object that its user has not given up.
type item struct {
	kind schema.GroupVersionKind
	// intent is the last record of it.
	intent history.Record
	// owned is whether it names an owner; shared, whether the keeper owns it too.
	owned, shared bool
}

func (s *stage) newUsers(dice *rand.Rand) []*user {
	var users []*user
	for _, r := range s.rings {
		keeper := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: r.name, Name: "keeper"}}
		testbed.Must(s.t, s.Client.Create(s.t.Context(), keeper))
		for i := range usersPerRing {
			users = append(users, &user{
				stage: s, ring: r, name: r.name + strconv.Itoa(i), dice: fork(dice),
				keeper: metav1.OwnerReference{APIVersion: "v1", Kind: "ServiceAccount", Name: keeper.Name, UID: keeper.UID},
			})
		}
	}
	return users
}

// createUnedited gives each root one value for both keys, so that an edit of the Ring does not move it.
func (r *ring) createUnedited(ctx context.Context, c client.Client) error {
	for i := range uneditedRoots {
		key := strconv.Itoa(i)
		labels := map[string]string{keyLabels[0]: key, keyLabels[1]: key, history.LabelBusy: "true"}
		if i == 0 {
			labels[history.LabelLong] = "true"
		}
		if err := c.Create(ctx, r.build(r.root, metav1.ObjectMeta{Name: uneditedPrefix + key, Labels: labels})); err != nil {
			return err
		}
	}
	return nil
}

// noteUnedited takes the versions of those roots. It fails until they are stamped. No fault may be running.
func (r *ring) noteUnedited(ctx context.Context, c client.Client) error {
	roots, err := r.list(ctx, c, r.root)
	r.unedited = map[string]string{}
	for _, root := range roots {
		if !strings.HasPrefix(root.Name, uneditedPrefix) {
			continue
		}
		if len(root.Finalizers) == 0 {
			return fmt.Errorf("%s of Ring %s is not stamped", root.Name, r.name)
		}
		r.unedited[root.Name] = root.ResourceVersion
	}
	return err
}

func (u *user) populate(ctx context.Context) {
	for range rootsPerUser - 1 {
		u.createFamily(ctx)
	}
}

// act takes one step. It is never cut short, so that the history knows the outcome of every request.
func (u *user) act(ctx context.Context) {
	u.acting.RLock()
	defer u.acting.RUnlock()
	switch n := u.dice.IntN(10); {
	case len(u.roots) < 2 || (n < 2 && len(u.roots) < rootsPerUser):
		u.createFamily(ctx)
	case n < 2:
		u.deleteRoot(ctx, pick(u.dice, u.roots))
	case len(u.dependents) == 0 || (n < 4 && len(u.dependents) < dependentsEach):
		u.createDependent(ctx, pick(u.dice, u.roots).intent.Name)
	case n < 4:
		u.delete(ctx, pick(u.dice, u.dependents))
	case n < 6:
		u.edit(ctx, pick(u.dice, slices.Concat(u.roots, u.dependents)), nil)
	case n < 8:
		u.edit(ctx, pick(u.dice, u.roots), u.newKeys())
	default:
		if it := pick(u.dice, u.dependents); it.owned && it.intent.Fate == history.Stays {
			u.edit(ctx, it, map[string]string{history.LabelOwner: pick(u.dice, u.roots).intent.Name})
		}
	}
}

func (u *user) newName(role string) string {
	u.serial++
	return fmt.Sprintf("%s-%s-%d", u.name, role, u.serial)
}

func (u *user) newKeys() map[string]string {
	return map[string]string{keyLabels[0]: strconv.Itoa(u.dice.IntN(1000)), keyLabels[1]: strconv.Itoa(u.dice.IntN(1000))}
}

// createFamily makes a root, sometimes after a dependent that names it.
func (u *user) createFamily(ctx context.Context) {
	name := u.newName("root")
	if u.dice.IntN(3) == 0 {
		u.createDependent(ctx, name)
	}
	u.create(ctx, &u.roots, &item{kind: u.ring.root}, metav1.ObjectMeta{Name: name, Labels: u.newKeys()})
}

func (u *user) createDependent(ctx context.Context, owner string) {
	n := u.dice.IntN(10)
	it := &item{kind: u.ring.dependent, owned: n > 0, shared: n > 6}
	m := metav1.ObjectMeta{Name: u.newName("dependent"), Labels: map[string]string{}}
	if it.owned {
		m.Labels[history.LabelOwner] = owner
	}
	if it.shared {
		m.OwnerReferences = []metav1.OwnerReference{u.keeper}
	}
	u.create(ctx, &u.dependents, it, m)
}

func (u *user) create(ctx context.Context, among *[]*item, it *item, m metav1.ObjectMeta) {
	it.intent = history.Record{Type: history.Intended, Name: m.Name, Fate: history.Stays, Edit: "0"}
	m.Annotations = map[string]string{history.AnnotationEdit: it.intent.Edit}
	if u.dice.IntN(3) > 0 {
		m.Labels[history.LabelBusy] = "true"
	}
	obj := u.ring.build(it.kind, m)
	if u.send(ctx, "create", it, func() error {
		if err := u.Client.Create(ctx, obj); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return u.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj) // The answer to an earlier try was lost.
	}) {
		*among = append(*among, it)
		u.intend(it, obj)
	}
}

func (u *user) edit(ctx context.Context, it *item, labels map[string]string) {
	u.serial++
	obj := u.blank(it)
	edited := obj.DeepCopy()
	edited.Labels, edited.Annotations = labels, map[string]string{history.AnnotationEdit: strconv.Itoa(u.serial)}
	verb := "update"
	if labels[history.LabelOwner] != "" {
		verb = history.VerbNameOwner
	}
	if u.send(ctx, verb, it, func() error { return u.Client.Patch(ctx, edited, client.MergeFrom(obj)) }) {
		it.intent.Edit = strconv.Itoa(u.serial)
		u.intend(it, edited)
	}
}

// deleteRoot first works out, by the garbage collector's rules, what that means for each dependent.
func (u *user) deleteRoot(ctx context.Context, root *item) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(u.ring.dependent)
	if !u.send(ctx, "read", root, func() error { return u.Client.List(ctx, list, client.InNamespace(u.ring.name)) }) ||
		!u.delete(ctx, root) {
		return
	}
	for _, obj := range list.Items {
		i := slices.IndexFunc(u.dependents, func(it *item) bool { return it.intent.Object == obj.UID })
		if i < 0 || u.dependents[i].shared || obj.DeletionTimestamp != nil {
			continue
		}
		it, named := u.dependents[i], obj.Labels[history.LabelOwner] == root.intent.Name
		referred := slices.ContainsFunc(obj.OwnerReferences, func(ref metav1.OwnerReference) bool {
			return ref.UID == root.intent.Object
		})
		switch {
		case named && referred && len(obj.OwnerReferences) == 1:
			it.intent.Fate = history.Follows
			u.forget(it)
		case named || referred:
			it.intent.Fate = history.Either
		default:
			continue
		}
		u.intend(it, &obj)
	}
}

// delete leaves the intent alone if something else got there first, for the checker to judge.
func (u *user) delete(ctx context.Context, it *item) bool {
	defer u.forget(it)
	obj := u.blank(it)
	if !u.send(ctx, "read", it, func() error { return u.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj) }) ||
		obj.DeletionTimestamp != nil {
		return false
	}
	it.intent.Fate = history.Goes
	u.intend(it, obj)
	return u.send(ctx, "delete", it, func() error { return client.IgnoreNotFound(u.Client.Delete(ctx, u.blank(it))) })
}

// send repeats a request until it has an outcome, and records each try. It is false if the object is gone.
func (u *user) send(ctx context.Context, verb string, it *item, request func() error) bool {
	for deadline := time.Now().Add(2 * time.Minute); ; {
		try := history.Record{Type: history.Request, Detail: verb, Name: it.intent.Name, Since: time.Now()}
		err := request()
		if client.IgnoreNotFound(err) != nil {
			try.Error = err.Error()
		}
		u.history.Add(try)
		if try.Error == "" {
			return err == nil
		}
		if time.Now().After(deadline) || !sleep(ctx, time.Second/2) {
			u.t.Errorf("giving up on %s %s: %v", verb, it.intent.Name, err)
			return false
		}
	}
}

func (u *user) intend(it *item, seen client.Object) {
	it.intent.Object = seen.GetUID()
	it.intent.Held = it.intent.Held || slices.Contains(seen.GetFinalizers(), history.Finalizer)
	u.history.Add(it.intent)
}

func (u *user) forget(it *item) {
	same := func(other *item) bool { return other == it }
	u.roots, u.dependents = slices.DeleteFunc(u.roots, same), slices.DeleteFunc(u.dependents, same)
}

func (u *user) blank(it *item) *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: u.ring.name, Name: it.intent.Name}}
	obj.SetGroupVersionKind(it.kind)
	return obj
}
