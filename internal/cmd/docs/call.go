package main

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"example.com/why-pending/explain"
	"example.com/why-pending/internal/cli"
)

// A call is one use of a plugin in a shell line.
type call struct {
	about explain.Topic
	args  []string
}

// run returns the call's output, or an error with its stderr if it could not run.
func (c call) run(ctx context.Context) (string, error) {
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	if cli.Run(ctx, c.about, c.args, streams) == 2 {
		return "", fmt.Errorf("kubectl %s %s: %s", c.about, strings.Join(c.args, " "), errOut)
	}
	return out.String(), nil
}
