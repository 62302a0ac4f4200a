// Command kubectl-why_not_scaled_down is the plugin `kubectl why-not-scaled-down`.
package main

import (
	"os"

	"example.com/why-pending/explain"
	"example.com/why-pending/internal/cli"
)

func main() { os.Exit(cli.Main(explain.Nodes)) }
