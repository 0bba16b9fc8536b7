package shard

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// checkOptionsPassed refuses a member with default options on a manager that has its own. A controller that relies on
// a selector or a namespace would otherwise take over objects that were never meant for it.
func checkOptionsPassed(mgr manager.Manager, opts Options) error {
	plainCache, err := cache.New(mgr.GetConfig(), cache.Options{
		Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient(),
	})
	if err != nil {
		return err
	}
	plainClient, err := client.New(mgr.GetConfig(), client.Options{
		Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient(),
		Cache: &client.CacheOptions{Reader: plainCache},
	})
	if err != nil {
		return err
	}
	var errs []error
	if opts.NewCache == nil && reflect.ValueOf(opts.Cache).IsZero() && differ(mgr.GetCache(), plainCache,
		"selector", "transform", "resync", "unsafeDisableDeepCopy", "readerFailOnMissingInformer", "watchErrorHandler",
		"newInformer") {
		errs = append(
			errs,
			errors.New(
				"the manager's cache has options that the member would not have: pass the same Cache, or NewCache, in "+
					"shard.Options",
			),
		)
	}
	if opts.NewClient == nil && reflect.ValueOf(opts.Client).IsZero() &&
		differ(mgr.GetClient(), plainClient, "uncachedGVKs", "cacheUnstructured") {
		errs = append(
			errs,
			errors.New(
				"the manager's client has options that the member would not have: pass the same Client, or NewClient, in "+
					"shard.Options",
			),
		)
	}
	return errors.Join(errs...)
}

// differ compares the types and some private fields of two pointers to structs, because a manager does not reveal its
// options. controller-runtime has a type of its own for most options, and those fields for the rest.
func differ[T any](actual, plain T, fields ...string) bool {
	a, b := reflect.ValueOf(actual), reflect.ValueOf(plain)
	return a.Type() != b.Type() || slices.ContainsFunc(fields, func(name string) bool {
		return fmt.Sprint(a.Elem().FieldByName(name)) != fmt.Sprint(b.Elem().FieldByName(name))
	})
}
