// Package pending holds the rules of why-pending, and their ranking. It takes internal types, so it is not public API.
package pending

import (
	"k8s.io/apimachinery/pkg/labels"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/whatif"
	"example.com/why-pending/rules"
)

// Options are what a diagnosis needs besides the cluster.
type Options struct {
	// Connection is repeated in every printed kubectl command.
	Connection change.Connection
	// Wants, if set, collects the evidence that was needed and not read.
	Wants *snapshot.Wants
	// Nodes fills Report.Nodes.
	Nodes bool
}

// Diagnose says why each subject, a pod or a workload of s, is not running.
func Diagnose(*snapshot.Snapshot, []snapshot.Object, Options) []rules.Report { return nil }

// Waiting returns the Pending pods and the workloads that lack pods.
func Waiting(*snapshot.Snapshot, string, labels.Selector) []snapshot.Object { return nil }

// WhatIf is Diagnose with manifests laid over the cluster. With no subject, it asks about the manifests' own workloads and pods.
func WhatIf(*whatif.Result, []snapshot.Object, Options) []rules.Report { return nil }
