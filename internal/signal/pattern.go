package signal

import (
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/why-pending/internal/lazy"
	"example.com/why-pending/rules"
)

// pattern turns one wording into a Fact. Each named group fills the field that
// fillers gives for its name.
type pattern struct {
	kind Kind
	re   lazy.Regexp
	// literal is a lower-case part of every match. Testing it first keeps nearly
	// all of a large log away from the regular expressions.
	literal func() string
	causes  ids
}

// says builds a pattern that ignores case and lets a dot match a newline.
func says(kind Kind, expr string, causes ...rules.ID) pattern {
	expr = `(?is)` + expr
	return pattern{
		kind: kind, causes: causes,
		re: lazy.MustCompile(expr),
		literal: sync.OnceValue(func() string {
			tree, err := syntax.Parse(expr, syntax.Perl)
			if err != nil {
				panic(err) // A test compiles every pattern.
			}
			return strings.ToLower(longestLiteral(tree))
		}),
	}
}

func longestLiteral(re *syntax.Regexp) string {
	if re.Op == syntax.OpLiteral {
		return string(re.Rune)
	}
	longest := ""
	if re.Op == syntax.OpConcat || re.Op == syntax.OpCapture {
		for _, sub := range re.Sub {
			if s := longestLiteral(sub); len(s) > len(longest) {
				longest = s
			}
		}
	}
	return longest
}

// firstFact applies the first pattern that matches, and returns where in text it did.
func firstFact(patterns []pattern, text string) (f Fact, at int, ok bool) {
	lower := strings.ToLower(text)
	for i := range patterns {
		p := &patterns[i]
		if !strings.Contains(lower, p.literal()) {
			continue
		}
		if m := p.re().FindStringSubmatchIndex(text); m != nil {
			return p.fact(text, m), m[0], true
		}
	}
	return Fact{}, 0, false
}

func (p *pattern) fact(text string, m []int) Fact {
	f := Fact{Kind: p.kind, Causes: slices.Clone(p.causes)}
	for i, name := range p.re().SubexpNames() {
		if name != "" && m[2*i] >= 0 {
			fillers[name](&f, text[m[2*i]:m[2*i+1]])
		}
	}
	return f
}

// fillers holds what each group name of a pattern stands for.
var fillers = map[string]func(*Fact, string){
	"pod":         func(f *Fact, s string) { f.Pod = bare(s) },
	"pods":        func(f *Fact, s string) { f.Pods = list(s) },
	"node":        func(f *Fact, s string) { f.Node = bare(s) },
	"pool":        func(f *Fact, s string) { f.Pool = bare(s) },
	"claim":       func(f *Fact, s string) { f.Claim = bare(s) },
	"provider":    func(f *Fact, s string) { f.ProviderID = s },
	"pdbs":        func(f *Fact, s string) { f.PDBs = list(s) },
	"detail":      func(f *Fact, s string) { f.Detail = bare(s) },
	"count":       func(f *Fact, s string) { f.Count = number(s, 0) },
	"since":       func(f *Fact, s string) { f.Since = parseTime(s) },
	"until":       func(f *Fact, s string) { f.Until = parseTime(s) },
	"duration":    func(f *Fact, s string) { f.Duration = duration(s) },
	"cloud":       fillCloud,
	"plan":        fillPlan,
	"resize":      fillResize,
	"counted":     fillCounted,
	"skipped":     fillCounted,
	"predicate":   fillPredicate,
	"utilization": fillUtilization,
	"cooldown":    fillCooldown,
	"blocker":     fillBlocker,
	"clauses":     fillClauses,
	"unplaced":    func(f *Fact, s string) { f.Clauses = parseClauses(s) },
	"why":         func(f *Fact, s string) { f.Detail = disruptionReason(s) },
}

// bare strips the quotes and punctuation around a name.
func bare(s string) string { return strings.Trim(s, "\"'.,:; \t\n") }

func duration(s string) time.Duration {
	d, _ := time.ParseDuration(s) // zero stands for "not given"
	return d
}

func fillCloud(f *Fact, text string) {
	f.Cloud = launchError(text)
	f.Causes = f.Cloud.Causes()
}
