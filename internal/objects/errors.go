package objects

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Describe formats an error for a log, an Event or a status. It leaves out the API server's own message, which can quote
// an object's data.
func Describe(err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err.Error()
	}
	text := fmt.Sprintf("the API server answered %d %s", status.ErrStatus.Code, status.ErrStatus.Reason)
	if details := status.ErrStatus.Details; details != nil && len(details.Causes) > 0 && details.Causes[0].Field != "" {
		text += " for " + details.Causes[0].Field
	}
	return strings.Replace(err.Error(), status.Error(), text, 1)
}
