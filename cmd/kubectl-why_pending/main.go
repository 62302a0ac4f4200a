// Command kubectl-why_pending is the plugin `kubectl why-pending`.
package main

import (
	"os"

	"example.com/why-pending/explain"
	"example.com/why-pending/internal/cli"
)

func main() { os.Exit(cli.Main(explain.Pods)) }
