package explain_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"example.com/why-pending/explain"
)

func Example() {
	ctx := context.Background()
	demo := explain.Demos(explain.Pods)[0]
	cluster, err := demo.Open(ctx, explain.Options{})
	if err != nil {
		log.Fatal(err)
	}
	answer, err := cluster.Ask(ctx, demo.Question)
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range answer.Reports {
		fmt.Println(r.Verdict, r.Cause.ID, r.Cause.Confidence)
		fmt.Println("the best fix was checked:", r.Fixes[0].Checked)
	}
	// Output:
	// blocked zone-anti-affinity certain
	// the best fix was checked: true
}

const oneNode = `
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: default}}
- apiVersion: v1
  kind: Node
  metadata: {name: node-a}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
    conditions: [{type: Ready, status: "True"}]
`

func ExampleOpen() {
	ctx := context.Background()
	cluster, err := explain.Open(ctx, []explain.Input{{Name: "cluster.yaml", Reader: strings.NewReader(oneNode)}}, explain.Options{})
	if err != nil {
		log.Fatal(err)
	}
	answer, err := cluster.Ask(ctx, explain.Question{About: explain.Nodes})
	if err != nil {
		log.Fatal(err)
	}
	for _, holder := range answer.Holders {
		fmt.Println(holder.ID, holder.Nodes)
	}
	// Output: not-managed [node-a]
}

func ExampleCluster_Ask_whatIf() {
	const job = `
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  template:
    spec:
      containers: [{name: main, image: train, resources: {limits: {memory: 64Gi}}}]
`
	ctx := context.Background()
	cluster, err := explain.Open(ctx, []explain.Input{{Name: "cluster.yaml", Reader: strings.NewReader(oneNode)}}, explain.Options{})
	if err != nil {
		log.Fatal(err)
	}
	answer, err := cluster.Ask(ctx, explain.Question{WhatIf: []explain.Input{{Name: "job.yaml", Reader: strings.NewReader(job)}}})
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range answer.Reports {
		fmt.Println(r.Verdict, r.Cause.ID)
	}
	// Output: blocked oversized-request
}

func ExampleNotFoundError() {
	ctx := context.Background()
	cluster, err := explain.Open(ctx, []explain.Input{{Name: "cluster.yaml", Reader: strings.NewReader(oneNode)}}, explain.Options{})
	if err != nil {
		log.Fatal(err)
	}
	_, err = cluster.Ask(ctx, explain.Question{About: explain.Nodes, Names: []string{"nodea"}})
	if notFound, ok := errors.AsType[*explain.NotFoundError](err); ok {
		fmt.Println(notFound.Near[0].Name)
	}
	// Output: node-a
}

func ExampleCluster_Watch() {
	config, err := clientcmd.BuildConfigFromFlags("", clientcmd.RecommendedHomeFile)
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := explain.Connect(config, explain.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	err = cluster.Watch(ctx, explain.Question{Namespace: "shop", Names: []string{"deploy/ledger"}}, func(a *explain.Answer) error {
		fmt.Println(a.Time.Format(time.TimeOnly), a.Verdict)
		return nil
	})
	if err != nil {
		fmt.Println("not running:", err)
	}
}
