package shard

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/callstack"
	"github.com/signet-k8s/signet/internal/member/partitioncache"
)

// listerStore is an informer's store as a lister reads it. In a sync it gives the unsharded answers, and elsewhere the
// share.
type listerStore struct {
	toolscache.Indexer
	member   *Member
	kind     schema.GroupVersionKind
	resource schema.GroupResource
}

// list reads the store once that has what the query needs.
func (s listerStore) list(q query, read func() ([]any, error)) (items []any, err error) {
	q.resource = s.resource
	err = s.member.list(context.Background(), q, callstack.IsMarked(), func(keep func(labels.Labels) bool) error {
		items, err = read()
		if keep != nil {
			items = slices.DeleteFunc(items, func(item any) bool { return !keep(labels.Set(item.(client.Object).GetLabels())) })
		}
		return err
	})
	return items, err
}

// List cannot fail, and a sync must not act on part of the truth, so it waits. No sync outlasts the member's cache.
func (s listerStore) List() []any {
	for {
		items, err := s.list(query{}, func() ([]any, error) { return s.Indexer.List(), nil })
		if err == nil || errors.Is(err, partitioncache.ErrStopped) {
			return items
		}
		if errors.As(err, &partitioncache.UndecodableError{}) {
			panic(incompleteList{err})
		}
	}
}

func (s listerStore) ListKeys() []string { return keysOf(s.List()) }

func (s listerStore) ByIndex(index, value string) ([]any, error) {
	q := query{values: []string{value}}
	if index == toolscache.NamespaceIndex {
		q = query{namespace: value}
	}
	return s.list(q, func() ([]any, error) { return s.Indexer.ByIndex(index, value) })
}

func (s listerStore) IndexKeys(index, value string) ([]string, error) {
	items, err := s.ByIndex(index, value)
	return keysOf(items), err
}

func (s listerStore) Index(index string, like any) ([]any, error) {
	if obj, err := meta.Accessor(like); err == nil && index == toolscache.NamespaceIndex {
		return s.ByIndex(index, obj.GetNamespace())
	}
	return s.list(query{}, func() ([]any, error) { return s.Indexer.Index(index, like) })
}

func (s listerStore) ListIndexFuncValues(index string) []string {
	s.List() // The store then has all that it needs.
	return s.Indexer.ListIndexFuncValues(index)
}

func (s listerStore) Get(like any) (any, bool, error) {
	key, err := toolscache.DeletionHandlingMetaNamespaceKeyFunc(like)
	if err != nil {
		return nil, false, err
	}
	return s.GetByKey(key)
}

// GetByKey asks the API server whether an object that a sync misses is another member's. The store then gets it.
func (s listerStore) GetByKey(key string) (any, bool, error) {
	var item any
	var found bool
	name, badKey := toolscache.ParseObjectName(key)
	partial, err := s.member.readCache(s.resource, func() error {
		check := func() error { return s.member.checkDecodable(s.resource, name.AsNamespacedName()) }
		return checked(check, func() (err error) {
			item, found, err = s.Indexer.GetByKey(key)
			return err
		})
	})
	if err != nil || badKey != nil || !s.member.liveReads || !partial || !callstack.IsMarked() {
		return item, found, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), request.PageTimeout)
	defer cancel()
	if found {
		return item, true, s.member.followRead(ctx, s.kind, name.AsNamespacedName(), item.(client.Object))
	}
	live := &metav1.PartialObjectMetadata{}
	live.SetGroupVersionKind(s.kind)
	if _, err := s.member.readLive(ctx, s.kind, name.AsNamespacedName(), live, true); err != nil {
		return nil, false, err
	}
	item, found, err = s.Indexer.GetByKey(key)
	if !found && s.member.cache.Labels.EntryOf(live).Draining {
		return nil, false, fmt.Errorf("%s %s is on its way to this member", s.kind.Kind, name)
	}
	return item, found, err
}

func keysOf(items []any) []string {
	keys := make([]string, len(items))
	for i, item := range items {
		keys[i] = toolscache.MetaObjectToName(item.(client.Object)).String()
	}
	return keys
}
