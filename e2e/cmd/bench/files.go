package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"example.com/why-pending/e2e/internal/bigcluster"
)

// files times one question of each saved form. Of JSON Lines it also asks about everything, and with a log that is 200 MB at 5,000 nodes.
func (b *bench) files(ctx context.Context, nodes int) ([]row, error) {
	jq, err := exec.LookPath("jq")
	if err != nil {
		return nil, fmt.Errorf("the part \"files\" is timed against jq: %w", err)
	}
	made, err := bigcluster.New(bigcluster.Options{Nodes: nodes})
	if err != nil {
		return nil, err
	}
	progress("writing %d nodes", nodes)
	q, log := made.Questions()[0], filepath.Join(b.dir, "autoscaler.log")
	at := "--at=" + made.Now().Format(time.RFC3339)
	ask := func(name string, args ...string) command {
		return b.plugin(name, q.Command, slices.Concat(args, []string{at}, q.Args), q.Cause)
	}
	defer os.Remove(log)
	if err := write(log, func(w io.Writer) error { return made.WriteLog(w, int64(nodes)*40_000) }); err != nil {
		return nil, err
	}
	var commands []command
	for _, form := range []struct {
		name   string
		format bigcluster.Format
	}{{"JSON List", bigcluster.JSONList}, {"JSON Lines", bigcluster.JSONLines}, {"YAML List", bigcluster.YAMLList}} {
		path := filepath.Join(b.dir, "cluster."+string(form.format))
		defer os.Remove(path)
		if err := write(path, func(w io.Writer) error { return made.Write(w, form.format) }); err != nil {
			return nil, err
		}
		ours, theirs := ask(pending+": "+form.name, "-f", path), command{name: "jq empty: " + form.name, words: []string{jq, "empty", path}, slow: true}
		switch form.format {
		case bigcluster.YAMLList:
			commands = append(commands, ours)
		case bigcluster.JSONLines:
			commands = append(commands, theirs, ours.within(1, theirs.name, 400*mb), ask(ours.name+" and a log", "-f", path, "--autoscaler-logs", log))
			all, survey := b.wide(made, "-f", path, at)
			for _, c := range []command{all, survey} {
				c.name += ": " + form.name
				commands = append(commands, c.within(1, theirs.name, 400*mb))
			}
		case bigcluster.JSONList:
			commands = append(commands, theirs, ours.within(1, theirs.name, 400*mb))
		}
	}
	return b.race(b.runs, commands, func(c command) (usage, error) { return b.once(ctx, os.DevNull, c) })
}

func write(path string, fill func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f)
	return errors.Join(fill(w), w.Flush(), f.Close())
}
