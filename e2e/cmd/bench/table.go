package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A row is a command and its medians.
type row struct {
	command
	usage
	requests, bytes int64
	// unit, if set, is the time of against, which is then no command.
	unit  time.Duration
	wrong error
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3g s", d.Seconds()) }

func size(bytes int64) string {
	if bytes < 10*mb {
		return fmt.Sprintf("%.2f MB", float64(bytes)/mb)
	}
	return fmt.Sprintf("%d MB", (bytes+mb/2)/mb)
}

func find(rows []row, name string) row {
	if i := slices.IndexFunc(rows, func(r row) bool { return r.name == name }); i >= 0 {
		return rows[i]
	}
	return row{}
}

// printTable prints markdown, without the columns that are empty. tenth has the rows of a cluster a tenth the size.
func printTable(title string, rows, tenth []row) {
	table := [][]string{{"command", "time", "ratio", "peak memory", "server's CPU", "requests", "bytes", "growth: time, memory", "target", "result"}}
	for _, r := range rows {
		table = append(table, r.cells(cmp.Or(r.unit, find(rows, r.against).Time), find(tenth, r.name)))
	}
	for column := range slices.Backward(table[0]) {
		if !slices.ContainsFunc(table[1:], func(cells []string) bool { return cells[column] != "" }) {
			for i := range table {
				table[i] = slices.Delete(table[i], column, column+1)
			}
		}
	}
	fmt.Printf("\n### %s\n\n", title)
	for _, cells := range slices.Insert(table, 1, slices.Repeat([]string{"---"}, len(table[0]))) {
		fmt.Printf("| %s |\n", strings.Join(cells, " | "))
	}
}

func (r row) cells(base time.Duration, small row) []string {
	var ratio, server, requests, bytes, growth string
	var targets, misses []string
	miss := func(missed bool, what string) {
		if missed {
			misses = append(misses, what)
		}
	}
	if base > 0 {
		ratio = fmt.Sprintf("%.2f", float64(r.Time)/float64(base))
	}
	if r.Server > 0 {
		server = seconds(r.Server)
	}
	if r.requests > 0 {
		requests, bytes = fmt.Sprint(r.requests), size(r.bytes)
	}
	if r.ratio > 0 {
		targets = append(targets, fmt.Sprintf("%g × %s", r.ratio, strings.Split(r.against, ":")[0]))
		miss(float64(r.Time) > r.ratio*float64(base), "too slow")
	}
	if r.memory > 0 {
		targets = append(targets, size(r.memory))
		miss(r.Memory > r.memory, "too large")
	}
	if small.Time > 0 {
		growth = fmt.Sprintf("× %.1f, × %.1f", float64(r.Time)/float64(small.Time), float64(r.Memory)/float64(small.Memory))
	}
	if wrong := cmp.Or(r.wrong, small.wrong); wrong != nil {
		misses = append(misses, "WRONG: "+wrong.Error())
	}
	if len(misses) == 0 && r.causes != nil {
		misses = []string{"ok"}
	}
	return []string{r.name, seconds(r.Time), ratio, size(r.Memory), server, requests, bytes, growth, strings.Join(targets, ", "), strings.Join(misses, ", ")}
}
