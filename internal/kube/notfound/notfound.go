// Package notfound tells the two meanings of a 404 apart: the object does not exist, or the API
// server does not serve its resource in that version. Only the first shows that an object is gone.
package notfound

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Object reports whether err says that the object of that name does not exist.
func Object(err error, name string) bool {
	// If a 404 has no Status, client-go copies the name from the request, and marks the error as unexpected.
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	var status apierrors.APIStatus
	return errors.As(err, &status) && status.Status().Details != nil && status.Status().Details.Name == name
}

// Ignore returns nil if err says that the object of that name does not exist, and otherwise err.
func Ignore(err error, name string) error {
	if Object(err, name) {
		return nil
	}
	return err
}

// Unserved reports whether err is a 404 that says nothing about the object of that name.
func Unserved(err error, name string) bool { return apierrors.IsNotFound(err) && !Object(err, name) }
