package main

import (
	"cmp"
	"fmt"
	"strings"

	"example.com/why-pending/explain"
	"example.com/why-pending/rules"
)

const causesHead = `<!-- Generated from rules/*_causes.go by: go generate ./internal/cmd/docs -->

# Causes

A report names one cause: what a person must change, or wait for. Every other blocker is listed as a finding.
An id never changes its meaning, and a later release may add ids. A warning appears only among the findings.
`

func causes() string {
	var page strings.Builder
	page.WriteString(causesHead)
	section := func(about explain.Topic, all []rules.Cause) {
		fmt.Fprintf(&page, "\n## kubectl %s\n", about)
		for _, c := range all {
			fmt.Fprintf(&page, "\n### %s\n\n%s\n\n- **Verdict:** %s\n", c.ID, c.Meaning, cmp.Or(c.Verdict, "none; it is a warning"))
			for _, item := range [][2]string{{"How it is told", c.Detection}, {"Usual fixes", c.Remedy}} {
				if item[1] != "" {
					fmt.Fprintf(&page, "- **%s:** %s\n", item[0], item[1])
				}
			}
		}
	}
	section(explain.Pods, rules.PendingCauses())
	section(explain.Nodes, rules.ScaleDownCauses())
	return page.String()
}
