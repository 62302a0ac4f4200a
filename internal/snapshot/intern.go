package snapshot

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// An interner slims objects so that equal strings, labels, owners and specs are held once.
// A nil one slims without sharing.
type interner struct {
	texts  pool[string, string]
	sets   pool[string, map[string]string]
	owners pool[Owner, *Owner]
	specs  pool[[sha256.Size]byte, *Spec]
}

type pool[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
}

func (p *pool[K, V]) get(k K, create func() V) V {
	p.mu.Lock()
	defer p.mu.Unlock()
	v, ok := p.values[k]
	if !ok {
		if p.values == nil {
			p.values = map[K]V{}
		}
		v = create()
		p.values[k] = v
	}
	return v
}

func (in *interner) text(s string) string {
	if in == nil || s == "" {
		return s
	}
	return in.texts.get(s, func() string { return s })
}

func (in *interner) labels(set map[string]string) map[string]string {
	if len(set) == 0 {
		return nil
	}
	if in == nil {
		return set
	}
	id := make([]byte, 0, 256)
	for _, k := range slices.Sorted(maps.Keys(set)) {
		for _, s := range [...]string{k, set[k]} {
			id = append(append(strconv.AppendInt(id, int64(len(s)), 10), ':'), s...)
		}
	}
	return in.sets.get(string(id), func() map[string]string { return set })
}

func (in *interner) meta(m *metav1.ObjectMeta) Meta {
	out := Meta{
		Namespace: in.text(m.Namespace), Name: m.Name, UID: m.UID,
		Labels: in.labels(m.Labels), Annotations: in.labels(slimAnnotations(m.Annotations)),
		Created: m.CreationTimestamp.UTC(), Deleted: timeOf(m.DeletionTimestamp),
	}
	if ref := metav1.GetControllerOfNoCopy(m); ref != nil {
		owner := Owner{ref.APIVersion, Kind(ref.Kind), ref.Name, ref.UID}
		create := func() *Owner { return new(owner) }
		if in == nil {
			out.Owner = create()
		} else {
			out.Owner = in.owners.get(owner, create)
		}
	}
	return out
}

func (in *interner) spec(spec *corev1.PodSpec) *Spec {
	slim := slimSpec(spec)
	if in == nil {
		return newSpec(slim)
	}
	encoded, err := slim.Marshal()
	if err != nil {
		return newSpec(slim)
	}
	return in.specs.get(sha256.Sum256(encoded), func() *Spec { return newSpec(slim) })
}
