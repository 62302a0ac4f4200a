package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
)

// kept matches the etcd keys of RBAC, of CRDs, and of the API server's own objects.
var kept = regexp.MustCompile(`^/registry/((cluster)?role(binding)?s/|apiextensions|apiregistration|flowschemas/|prioritylevel|ranges/` +
	`|servicecidrs/|ipaddresses/|masterleases/|peerserverleases/|leases/kube-system/apiserver-|priorityclasses/system-` +
	`|services/specs/default/kubernetes$|configmaps/kube-system/(extension-apiserver|kube-apiserver)-)`)

// Load replaces what the cluster holds with objects, exactly as they are: they
// go straight into etcd, so they keep their UIDs, timestamps and status, and
// nothing admits or validates them. The server adds a resourceVersion and its
// defaults, and an object with no UID gets one. Of two copies the first wins.
//
// A custom kind that the server lacks gets a CRD with no schema, until the next
// Load. RBAC, other CRDs and the server's own objects stay. Load returns once
// the server serves the new contents; a scheduler may see them a little later.
func (c *Cluster) Load(ctx context.Context, objects iter.Seq[Object]) error {
	return c.load(ctx, objects, true)
}

// Put is Load that deletes nothing: it adds objects, or overwrites them.
func (c *Cluster) Put(ctx context.Context, objects ...Object) error {
	return c.load(ctx, slices.Values(objects), false)
}

// Wipe is Load with no objects. It heeds no finalizer and no grace period.
func (c *Cluster) Wipe(ctx context.Context) error {
	return c.Load(ctx, slices.Values([]Object(nil)))
}

// loader is one call of Load or Put.
type loader struct {
	*Cluster
	store   *store
	served  map[schema.GroupKind]place // before the call
	custom  map[schema.GroupKind]place // the kinds in the call that need a stand-in CRD
	written map[string]bool
}

func (c *Cluster) load(ctx context.Context, objects iter.Seq[Object], replace bool) error {
	c.loading.Lock()
	defer c.loading.Unlock()
	served, err := c.places(ctx)
	if err != nil {
		return err
	}
	l := &loader{Cluster: c, store: newStore(ctx, c.etcd), served: served, custom: map[schema.GroupKind]place{}, written: map[string]bool{}}
	err = l.queue(ctx, objects, replace)
	revisions, storeErr := l.store.close()
	if err != nil {
		return err
	}
	if storeErr != nil {
		return fmt.Errorf("writing to etcd: %w", storeErr)
	}
	timeout := time.Minute + time.Duration(len(l.written))*20*time.Millisecond
	if err := c.Wait(ctx, timeout, func(ctx context.Context) error { return l.visible(ctx, revisions) }); err != nil {
		return fmt.Errorf("the API server does not serve what was loaded; its log names any field that it cannot decode: %w", err)
	}
	if replace {
		maps.DeleteFunc(c.standIns, func(key string, _ bool) bool { return !l.written[key] })
	}
	return nil
}

func (l *loader) queue(ctx context.Context, objects iter.Seq[Object], replace bool) error {
	for object := range objects {
		if err := l.put(object); err != nil {
			return fmt.Errorf("loading %s: %w", path.Join(object.GetNamespace(), object.GetName()), err)
		}
	}
	for _, p := range l.custom {
		l.standIns[p.crdKey()] = true
		l.set(crdFolder, p.crdKey(), p.standIn())
	}
	if !replace {
		return nil
	}
	return l.deleteRest(ctx)
}

func (l *loader) put(object Object) error {
	kind, err := kindOf(object)
	if err != nil {
		return err
	}
	p, err := l.placeOf(kind, object.GetNamespace() != "")
	if err != nil {
		return err
	}
	value, err := encode(object, kind)
	if err != nil {
		return err
	}
	l.set(p.folder, p.folder+path.Join(object.GetNamespace(), object.GetName()), value)
	return nil
}

func (l *loader) set(folder, key, value string) {
	if !l.written[key] {
		l.written[key] = true
		l.store.add(folder, clientv3.OpPut(key, value))
	}
}

func (l *loader) placeOf(kind schema.GroupVersionKind, namespaced bool) (place, error) {
	if p, ok := l.custom[kind.GroupKind()]; ok {
		return p, nil
	}
	if p, ok := l.served[kind.GroupKind()]; ok && !l.standIns[p.crdKey()] {
		return p, nil
	}
	if scheme.Scheme.IsGroupRegistered(kind.Group) || !strings.Contains(kind.Group, ".") {
		return place{}, fmt.Errorf("this API server has no %s in %s", kind.Kind, kind.GroupVersion())
	}
	l.custom[kind.GroupKind()] = customPlace(kind, namespaced)
	if kind.Group == "karpenter.sh" { // A cluster that has one of these kinds serves both.
		for _, name := range []string{"NodePool", "NodeClaim"} {
			if _, err := l.placeOf(kind.GroupVersion().WithKind(name), false); err != nil {
				return place{}, err
			}
		}
	}
	return l.custom[kind.GroupKind()], nil
}

var protobufSerializer = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

// encode returns an object as etcd holds it. The API server reads JSON too, but protobuf faster.
func encode(object Object, kind schema.GroupVersionKind) (string, error) {
	object = object.DeepCopyObject().(Object)
	object.GetObjectKind().SetGroupVersionKind(kind)
	object.SetResourceVersion("")
	if object.GetUID() == "" {
		object.SetUID(uuid.NewUUID())
	}
	if saved, ok := object.(*unstructured.Unstructured); ok {
		value, err := json.Marshal(saved.Object)
		return string(value), err
	}
	value, err := runtime.Encode(protobufSerializer, object)
	return string(value), err
}

func (l *loader) deleteRest(ctx context.Context) error {
	for key, value := range l.namespaces {
		l.set(namespaceFolder, key, value)
	}
	stored, err := l.etcd.Get(ctx, "/registry/", clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return fmt.Errorf("listing etcd: %w", err)
	}
	for _, kv := range stored.Kvs {
		if key := string(kv.Key); !l.written[key] && (l.standIns[key] || !kept.MatchString(key)) {
			l.store.add(l.folderOf(key), clientv3.OpDelete(key))
		}
	}
	return nil
}

func (l *loader) folderOf(key string) string {
	for _, p := range l.served {
		if strings.HasPrefix(key, p.folder) {
			return p.folder
		}
	}
	return ""
}

// visible returns nil once discovery lists the stand-in CRDs that etcd has, and
// the server's cache of each folder has reached the revision of its last change.
func (l *loader) visible(ctx context.Context, revisions map[string]int64) error {
	served, err := l.places(ctx)
	if err != nil {
		return err
	}
	for kind, p := range l.custom {
		if served[kind] != p {
			return fmt.Errorf("%s is not served yet", p.resource)
		}
	}
	for _, p := range served {
		if p.orphaned {
			return fmt.Errorf("%s is still served", p.resource)
		}
	}
	for _, p := range served {
		if revision, changed := revisions[p.folder]; changed {
			_, err := l.Dynamic.Resource(p.resource).Namespace(p.anyNamespace()).List(ctx, metav1.ListOptions{
				FieldSelector: "metadata.name=-", ResourceVersion: fmt.Sprint(revision), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
			})
			if err != nil {
				return fmt.Errorf("listing %s: %w", p.resource.Resource, err)
			}
			delete(revisions, p.folder)
		}
	}
	return nil
}

// rememberNamespaces fails until the server has made its own namespaces.
func (c *Cluster) rememberNamespaces(ctx context.Context) error {
	const system = 4 // default, kube-system, kube-public and kube-node-lease
	stored, err := c.etcd.Get(ctx, namespaceFolder, clientv3.WithPrefix())
	if err != nil {
		return err
	}
	if len(stored.Kvs) < system {
		return fmt.Errorf("%d of the %d system namespaces exist", len(stored.Kvs), system)
	}
	c.namespaces = map[string]string{}
	for _, kv := range stored.Kvs {
		c.namespaces[string(kv.Key)] = string(kv.Value)
	}
	return nil
}
