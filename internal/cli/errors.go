package cli

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// A usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func isUsage(err error) bool {
	_, ok := errors.AsType[usageError](err)
	return ok
}

// describe words an error. Those of the server and of the connection read as kubectl's do.
func describe(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		switch s := status.Status(); {
		case apierrors.IsUnauthorized(err):
			return fmt.Sprintf("error: You must be logged in to the server (%s)", s.Message)
		case s.Reason != "":
			return fmt.Sprintf("Error from server (%s): %s", s.Reason, s.Message)
		default:
			return "Error from server: " + s.Message
		}
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		if server, parseErr := url.Parse(failed.URL); parseErr == nil && strings.Contains(failed.Err.Error(), "refused") {
			return fmt.Sprintf("The connection to the server %s was refused - did you specify the right host or port?", server.Host)
		}
		// A credential plugin's advice comes in paragraphs.
		return "Unable to connect to the server: " + strings.Join(strings.Fields(failed.Err.Error()), " ")
	}
	return "error: " + err.Error()
}
