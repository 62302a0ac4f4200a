package bigcluster

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/why-pending/e2e/internal/lab"
)

const (
	day   = 24 * time.Hour
	teams = 193
)

var words = []string{"api", "web", "worker", "cache", "sync", "auth", "feed", "mailer", "router", "export", "billing", "catalog", "profile", "notify", "media"}

type generator struct {
	Options
	random  *rand.Rand
	yield   func(lab.Object) bool
	stopped bool

	pools     []*pool
	nodes     []*node
	workloads int
}

func newGenerator(options Options, yield func(lab.Object) bool) *generator {
	g := &generator{Options: options, random: rand.New(rand.NewPCG(1, 1)), yield: yield}
	g.plan()
	return g
}

func (g *generator) generate() {
	g.namespaces()
	for _, n := range g.nodes {
		g.emit(g.nodeObject(n))
	}
	g.daemonSets()
	ledger := g.plantRunning()
	for _, p := range g.pools {
		g.fillPool(p)
	}
	g.plantPending(ledger)
	g.burst()
	g.nodePools()
	g.emit(g.autoscalerStatus())
}

func (g *generator) emit(object lab.Object) {
	g.stopped = g.stopped || !g.yield(object)
}

func (g *generator) namespaces() {
	names := []string{"default", "kube-system", "kube-public", "kube-node-lease", "payments", "ledger", "search", "render", "edge", "olap", "genomics"}
	for i := range teams {
		names = append(names, team(i))
	}
	for _, name := range names {
		g.emit(&corev1.Namespace{
			TypeMeta:   core("Namespace"),
			ObjectMeta: g.meta("", name, 90*day, map[string]string{corev1.LabelMetadataName: name}),
			Spec:       corev1.NamespaceSpec{Finalizers: []corev1.FinalizerName{corev1.FinalizerKubernetes}},
			Status:     corev1.NamespaceStatus{Phase: corev1.NamespaceActive},
		})
	}
}

func team(i int) string { return fmt.Sprintf("team-%03d", i) }

func core(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func (g *generator) meta(namespace, name string, age time.Duration, labels map[string]string) metav1.ObjectMeta {
	id := g.hex(32)
	uid := types.UID(id[:8] + "-" + id[8:12] + "-4" + id[13:16] + "-8" + id[17:20] + "-" + id[20:])
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: uid, CreationTimestamp: g.ago(age), Labels: labels}
}

func (g *generator) ago(age time.Duration) metav1.Time { return metav1.NewTime(g.Now.Add(-age)) }

// between returns a whole number of seconds in the range.
func (g *generator) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(g.random.Int64N(int64(most-least)))).Truncate(time.Second)
}

// hex returns random digits, in a multiple of 16.
func (g *generator) hex(digits int) string {
	var raw []byte
	for range digits / 16 {
		raw = binary.BigEndian.AppendUint64(raw, g.random.Uint64())
	}
	return hex.EncodeToString(raw)
}

// suffix returns random letters of the kind that Kubernetes appends to names.
func (g *generator) suffix(length int) string {
	letters := make([]byte, length)
	for i := range letters {
		letters[i] = pick(g, []byte("bcdfghjklmnpqrstvwxz2456789"))
	}
	return string(letters)
}

func pick[T any](g *generator, from []T) T { return from[g.random.IntN(len(from))] }
