// Package live reads a cluster's API server into a snapshot, in stages, and only as far as a question needs.
//
// It sends nothing but GET requests, never asks for a Secret, and never lists ConfigMaps. What it could not
// read is recorded in the snapshot's coverage, so a forbidden or broken API is never taken for an empty one.
package live

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"example.com/why-pending/internal/snapshot"
)

// Options say how a cluster is read. The zero value suits most uses.
type Options struct {
	// Thorough reads every pod and every kind, even where the answer seems settled.
	Thorough bool
	// Staged treats a small cluster as a large one: pods are read only as the rules ask for them.
	Staged bool
	// NoLogs leaves the autoscalers' logs unread.
	NoLogs bool
	// Progress, if set, is called as objects arrive, by one goroutine at a time.
	Progress func(Progress)
	// Now is the clock. The default is the API server's, from its Date header.
	Now func() time.Time
}

// Progress says what is being read.
type Progress struct {
	// Resource is a plural, such as "pods".
	Resource string
	// Objects counts those of the resource that have arrived.
	Objects int
}

// A Question says what evidence is wanted.
type Question struct {
	// ScaleDown is set for why-not-scaled-down, and not for why-pending.
	ScaleDown bool
	// Subjects are the pods and workloads, or the nodes, that were named.
	Subjects []snapshot.Ref
	// Namespace and Selector choose the subjects if none is named. An empty namespace is all of them, and a
	// nil selector matches everything. With ScaleDown, Selector is of nodes, and Namespace is only where
	// to look if the whole cluster may not be read.
	Namespace string
	Selector  labels.Selector
	// Recent is the window of --recent.
	Recent time.Duration
	// Manifests are the objects of --what-if. They are only looked at.
	Manifests []metav1.Object
}

// A Cluster is a connection to an API server.
type Cluster struct {
	config *rest.Config
	opts   Options
}

// Open prepares a connection, and sends nothing yet. The config's Timeout, if set, bounds each request.
func Open(config *rest.Config, opts Options) (*Cluster, error) {
	return &Cluster{config, opts}, nil
}

// A Reading is the evidence gathered for one question.
type Reading struct {
	// Context is the evidence other than objects. The caller may add to it; Snapshot sets its Now.
	Context snapshot.Context

	builder snapshot.Builder
}

var errPending = errors.New("reading a live cluster is not built yet")

// Gather reads what the question needs. It fails if the server cannot be reached, refuses the credentials,
// or does not give the subjects; anything else that goes wrong is recorded in the coverage.
//
// A subject that does not exist is no error. The snapshot then lacks it, and holds the material for a near
// miss: the objects of its kind in its namespace, and those of its name in other namespaces.
func (c *Cluster) Gather(ctx context.Context, q Question) (*Reading, error) { return nil, errPending }

// Snapshot returns what has been read so far.
func (r *Reading) Snapshot() *snapshot.Snapshot { return r.builder.Build(r.Context) }

// More reads what a diagnosis found lacking. It reports whether anything was tried that had not been before:
// if so, diagnose a new Snapshot and call More again.
func (r *Reading) More(ctx context.Context, wants *snapshot.Wants) (bool, error) { return false, nil }

// Watch keeps the reading current. It calls changed at once, then soon after anything changes, and every
// so often in between, since time alone changes answers. changed may call Snapshot and More.
// Watch returns when changed is done or fails, or ctx ends. It outlives dropped connections.
func (r *Reading) Watch(ctx context.Context, changed func() (done bool, err error)) error {
	return errPending
}

// PendingPods returns the sorted names of the Pending pods of a namespace.
func (c *Cluster) PendingPods(ctx context.Context, namespace string) ([]string, error) {
	return nil, errPending
}

// Names returns the sorted names of the objects of a kind, such as nodes or a namespace's Deployments.
func (c *Cluster) Names(ctx context.Context, kind snapshot.Kind, namespace string) ([]string, error) {
	return nil, errPending
}
