package karpenter_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/why-pending/internal/fit"
	"example.com/why-pending/internal/fleet"
	"example.com/why-pending/internal/pool"
	"example.com/why-pending/internal/testcluster"
)

func TestZZ(t *testing.T) {
	for _, q := range slices.Concat(testcluster.Questions(t, "karp-up-*"), testcluster.Questions(t, "report-*")) {
		if q.Command != "why-pending" || !strings.Contains(q.Name, os.Getenv("ONLY")) {
			continue
		}
		s := q.Snapshot(t)
		c := fleet.Of(s).Karpenter
		pod := s.Pod(q.Namespace(), q.Subject())
		if c == nil || pod == nil {
			continue
		}
		fmt.Println("=====", q.Name, q.Causes, q.Mentions)
		check := fit.Prepare(s, pod)
		for _, p := range c.Pools() {
			a := p.Admit(s, pool.Request{Pod: pod, Check: check, Alike: 1})
			fmt.Println(" --", p.Info().Name, a.Works(), a.Targeted, a.Detail, a.Unknown, a.Assumed)
			for _, f := range a.Failures {
				fmt.Println("    F", fit.Describe(f))
			}
			for id, cs := range a.Remedies {
				for _, c := range cs {
					fmt.Println("    R", id, c.Summary)
				}
			}
			for _, f := range a.Blockers {
				fmt.Println("    B", f.ID, f.Class, f.Confidence, f.Summary, f.Notes)
				if !slices.Contains(q.Causes, f.ID) {
					continue
				}
				for _, e := range f.Evidence {
					fmt.Println("       e", e.Source, e.Fact)
				}
				for _, e := range f.Changes {
					fmt.Println("       c", e.Summary)
				}
			}
		}
	}
}
