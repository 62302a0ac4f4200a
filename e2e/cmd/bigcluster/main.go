// Command bigcluster prints a large made-up cluster, or its autoscaler's log,
// and lists on stderr the questions whose answers are known.
//
//	go run ./cmd/bigcluster -nodes 5000 -format jsonl >big.jsonl
//	go run ./cmd/bigcluster -nodes 5000 -log-mb 200 >autoscaler.log
package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"example.com/why-pending/e2e/internal/bigcluster"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bigcluster:", err)
		os.Exit(2)
	}
}

func run() error {
	var options bigcluster.Options
	flag.IntVar(&options.Nodes, "nodes", 500, "the number of nodes, each with 30 pods")
	flag.BoolVar(&options.Underused, "underused", false, "leave every node under half used")
	flag.BoolVar(&options.Constrained, "constrained", false, "give the workloads anti-affinity and spread")
	flag.IntVar(&options.NodePools, "nodepools", 0, "the number of Karpenter NodePools")
	flag.BoolVar(&options.DistinctPending, "distinct-pending", false, "make all the pending pods differ")
	format := flag.String("format", string(bigcluster.JSONLines), "json, jsonl or yaml")
	logMB := flag.Int64("log-mb", 0, "print an autoscaler log of this many megabytes instead")
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: see -help", flag.Arg(0))
	}

	cluster, err := bigcluster.New(options)
	if err != nil {
		return err
	}
	if *logMB > 0 {
		return cluster.WriteLog(os.Stdout, *logMB*1e6)
	}
	if err := cluster.Write(os.Stdout, bigcluster.Format(*format)); err != nil {
		return err
	}
	for _, q := range cluster.Questions() {
		fmt.Fprintf(os.Stderr, "kubectl %s %s --at %s  # %s\n", q.Command, strings.Join(q.Args, " "), cluster.Now().Format(time.RFC3339), q.Cause)
	}
	return nil
}
