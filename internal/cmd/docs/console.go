package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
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

var (
	callRE = regexp.MustCompile(`(?:kubectl |kubectl-|go run \./cmd/kubectl-)(why[-_]pending|why[-_]not[-_]scaled[-_]down)((?: +(?:'[^']*'|"[^"]*"|<\([^)]*\)|[^\s|;&<>#'")])+)*)`)
	wordRE = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|<\([^)]*\)|[^\s'"])+`)
)

func callsIn(line string) []call {
	var calls []call
	for _, m := range callRE.FindAllStringSubmatch(line, -1) {
		c := call{about: explain.Topic(strings.ReplaceAll(m[1], "_", "-"))}
		for _, word := range wordRE.FindAllString(m[2], -1) {
			c.args = append(c.args, strings.NewReplacer(`'`, "", `"`, "").Replace(word))
		}
		calls = append(calls, c)
	}
	return calls
}

func (c call) has(flags ...string) bool {
	return slices.ContainsFunc(c.args, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains(flags, name)
	})
}

// run returns the call's output, or an error with its stderr if it could not run.
func (c call) run(ctx context.Context) (string, error) {
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	if cli.Run(ctx, c.about, c.args, streams) == 2 {
		return "", fmt.Errorf("kubectl %s %s: %s", c.about, strings.Join(c.args, " "), errOut)
	}
	return out.String(), nil
}

var consoleRE = regexp.MustCompile("(?ms)^```console\n\\$ ([^\n]*)\n(.*?)^```$")

// refreshConsoles reruns the command of each console block that shows a demo. Output that ends in "..." keeps its length.
func refreshConsoles(ctx context.Context, page string) (string, error) {
	var failure error
	page = consoleRE.ReplaceAllStringFunc(page, func(block string) string {
		m := consoleRE.FindStringSubmatch(block)
		calls := callsIn(m[1])
		if len(calls) != 1 || !calls[0].has("--demo") {
			return block
		}
		output, err := calls[0].run(ctx)
		if err != nil {
			failure = err
		}
		if shown, cut := strings.CutSuffix(m[2], "\n...\n"); cut {
			lines := strings.SplitAfter(output, "\n")
			output = strings.Join(lines[:min(len(lines), strings.Count(shown, "\n")+1)], "") + "...\n"
		}
		return "```console\n$ " + m[1] + "\n" + output + "```"
	})
	return page, failure
}
