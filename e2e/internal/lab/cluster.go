// Package lab runs a real Kubernetes control plane on loopback, with no
// container runtime. It needs Linux.
//
// The node lifecycle controller is off, so a Node keeps the status it was
// given and is never tainted for it. Pods need no ServiceAccount.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"example.com/why-pending/e2e/internal/tools"
)

// Options chooses what runs. The zero value is etcd and the API server alone.
type Options struct {
	// Version defaults to tools.Newest.
	Version tools.Version
	// Scheduler, Controllers and Kubelet run kube-scheduler,
	// kube-controller-manager and the pretend kubelet (see Hold).
	Scheduler, Controllers, Kubelet bool
	// Plugins builds this checkout's kubectl plugins and puts them on the users' PATH.
	Plugins bool
	// SchedulerConfig is YAML that sets fields of the KubeSchedulerConfiguration,
	// such as "profiles" or "podMaxBackoffSeconds", which is 1 unless set here.
	SchedulerConfig string
	// StockRetries leaves a refused pod that no event wakes waiting for the
	// scheduler's usual five minutes. Otherwise it is retried within 35 seconds.
	StockRetries bool
	// FeatureGates is given to every component, as in "A=true,B=false".
	FeatureGates string
	// ServiceAccounts makes a pod need its ServiceAccount, as in a real cluster. Controllers makes the default ones.
	ServiceAccounts bool
	// APIServerArgs are further flags for kube-apiserver.
	APIServerArgs []string
	// Audit records the requests of every user but Admin: see User.Requests.
	Audit bool
}

// Cluster is a running control plane.
type Cluster struct {
	// Dir holds the kubeconfigs and the logs, until Stop.
	Dir string
	// Admin may do anything. Config, Client and Dynamic act as Admin, with no rate limit.
	Admin   *User
	Config  *rest.Config
	Client  kubernetes.Interface
	Dynamic dynamic.Interface

	options  Options
	programs tools.Programs
	path     string // PATH for the users' commands
	server   string // the API server's URL
	secret   string // part of every user's token
	etcd     *clientv3.Client

	loading    sync.Mutex        // guards the two below
	namespaces map[string]string // the system namespaces in etcd, as the server made them
	standIns   map[string]bool   // the etcd keys of the CRDs that Load made up

	mu        sync.Mutex // guards the three below
	processes []*process
	stops     []func()
	users     int
}

// Start starts a cluster that stops with the test, and shows the end of its
// logs if the test fails.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c, err := New(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Logs())
		}
		c.Stop()
	})
	return c
}

// New starts a cluster, which the caller must Stop; ctx bounds only the start.
// Its programs die with this process at the latest.
func New(ctx context.Context, options Options) (*Cluster, error) {
	// Another process can take a free port before ours listens on it.
	for attempt := 1; ; attempt++ {
		c, err := newOnce(ctx, options)
		if !errors.Is(err, errPortTaken) || attempt == 3 {
			return c, err
		}
	}
}

func newOnce(ctx context.Context, options Options) (*Cluster, error) {
	programs, err := tools.Kubernetes(cmp.Or(options.Version, tools.Newest))
	if err != nil {
		return nil, err
	}
	c := &Cluster{options: options, programs: programs, path: programs.Dir + ":" + os.Getenv("PATH"), standIns: map[string]bool{}}
	if options.Plugins {
		plugins, err := tools.Plugins()
		if err != nil {
			return nil, err
		}
		c.path = plugins + ":" + c.path
	}
	if c.Dir, err = os.MkdirTemp("", "why-pending-lab-"); err != nil {
		return nil, err
	}
	c.onStop(func() { os.RemoveAll(c.Dir) })
	if err := c.start(ctx); err != nil {
		err = fmt.Errorf("starting the control plane: %w\n%s", err, c.Logs())
		c.Stop()
		return nil, err
	}
	return c, nil
}

// Stop ends the cluster's programs and removes its files.
func (c *Cluster) Stop() {
	c.mu.Lock()
	stops := c.stops
	c.stops = nil
	c.mu.Unlock()
	for _, stop := range slices.Backward(stops) {
		stop()
	}
}

func (c *Cluster) onStop(stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stops = append(c.stops, stop)
}

func (c *Cluster) file(name string) string { return filepath.Join(c.Dir, name) }

func (c *Cluster) write(name string, content []byte) error {
	return os.WriteFile(c.file(name), content, 0o600)
}
