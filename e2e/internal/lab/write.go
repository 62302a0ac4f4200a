package lab

import (
	"cmp"
	"context"
	"path"
)

// Write is Put for one object of a built-in kind, at the cost of one write to
// etcd. It does not wait for the API server to serve the object.
func (c *Cluster) Write(ctx context.Context, object Object) error {
	kind, err := kindOf(object)
	if err != nil {
		return err
	}
	value, err := encode(object, kind)
	if err != nil {
		return err
	}
	_, err = c.etcd.Put(ctx, builtInKey(resourceOf(kind).Resource, object), value)
	return err
}

// Erase undoes Write. It heeds no finalizer and no grace period.
func (c *Cluster) Erase(ctx context.Context, object Object) error {
	kind, err := kindOf(object)
	if err != nil {
		return err
	}
	_, err = c.etcd.Delete(ctx, builtInKey(resourceOf(kind).Resource, object))
	return err
}

func builtInKey(resource string, object Object) string {
	return path.Join("/registry", cmp.Or(oddFolders[resource], resource), object.GetNamespace(), object.GetName())
}
