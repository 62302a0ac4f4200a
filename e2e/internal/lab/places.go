package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

const (
	crdFolder       = "/registry/apiextensions.k8s.io/customresourcedefinitions/"
	namespaceFolder = "/registry/namespaces/"
)

// oddFolders are the built-in resources that etcd does not keep under their own name.
var oddFolders = map[string]string{
	"nodes": "minions", "services": "services/specs", "endpoints": "services/endpoints",
	"ingresses": "ingress", "replicationcontrollers": "controllers",
	"apiservices":               "apiregistration.k8s.io/apiservices",
	"customresourcedefinitions": "apiextensions.k8s.io/customresourcedefinitions",
}

// place is where the API server serves a kind, and where etcd keeps it.
type place struct {
	kind       string
	resource   schema.GroupVersionResource
	namespaced bool
	folder     string
	orphaned   bool // still in discovery, though its stand-in CRD is deleted
}

func customPlace(kind schema.GroupVersionKind, namespaced bool) place {
	p := place{kind: kind.Kind, resource: resourceOf(kind), namespaced: namespaced}
	p.folder = p.customFolder()
	return p
}

func (p place) customFolder() string {
	return "/registry/" + p.resource.Group + "/" + p.resource.Resource + "/"
}

func (p place) crdKey() string { return crdFolder + p.resource.GroupResource().String() }

// anyNamespace narrows a list, which spares a kind with no cache, such as Event, a full scan.
func (p place) anyNamespace() string {
	if p.namespaced {
		return "none"
	}
	return ""
}

// standIn returns a CRD that accepts any content and needs no controller to establish it.
func (p place) standIn() string {
	const crd = `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
"metadata": {"name": %[1]q, "uid": "%[1]s-%[3]s"},
"spec": {"group": %[2]q, "names": %[4]s, "scope": %[5]q, "versions": [{"name": %[3]q, "served": true, "storage": true,
  "subresources": {"status": {}}, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]},
"status": {"acceptedNames": %[4]s, "storedVersions": [%[3]q],
  "conditions": [{"type": "NamesAccepted", "status": "True"}, {"type": "Established", "status": "True"}]}}`
	names := fmt.Sprintf(`{"kind": %q, "listKind": %q, "plural": %q, "singular": %q}`, p.kind, p.kind+"List", p.resource.Resource, strings.ToLower(p.kind))
	scope := "Cluster"
	if p.namespaced {
		scope = "Namespaced"
	}
	return fmt.Sprintf(crd, p.resource.GroupResource().String(), p.resource.Group, p.resource.Version, names, scope)
}

// places returns every kind that the server serves, at its preferred version.
func (c *Cluster) places(ctx context.Context) (map[schema.GroupKind]place, error) {
	crds, err := c.etcd.Get(ctx, crdFolder, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, fmt.Errorf("listing CRDs: %w", err)
	}
	defined := map[string]bool{}
	for _, kv := range crds.Kvs {
		defined[string(kv.Key)] = true
	}
	groups, err := c.discover(ctx)
	if err != nil {
		return nil, fmt.Errorf("discovery: %w", err)
	}
	places := map[schema.GroupKind]place{}
	for _, group := range groups {
		for _, version := range group.Versions {
			for _, r := range version.Resources {
				if r.ResponseKind == nil {
					continue
				}
				p := place{
					kind: r.ResponseKind.Kind, namespaced: r.Scope == apidiscoveryv2.ScopeNamespace,
					resource: schema.GroupVersionResource{Group: group.Name, Version: version.Version, Resource: r.Resource},
					folder:   "/registry/" + cmp.Or(oddFolders[r.Resource], r.Resource) + "/",
				}
				if key := p.crdKey(); defined[key] || c.standIns[key] {
					p.folder, p.orphaned = p.customFolder(), !defined[key]
				}
				if kind := (schema.GroupKind{Group: group.Name, Kind: p.kind}); places[kind] == (place{}) {
					places[kind] = p
				}
			}
		}
	}
	return places, nil
}

// discover reads aggregated discovery, whose v2beta1 (Kubernetes 1.29) has the fields of v2.
func (c *Cluster) discover(ctx context.Context) ([]apidiscoveryv2.APIGroupDiscovery, error) {
	accept := discovery.AcceptV2 + "," + strings.Replace(discovery.AcceptV2, "v=v2", "v=v2beta1", 1)
	var groups []apidiscoveryv2.APIGroupDiscovery
	for _, root := range []string{"/api", "/apis"} {
		body, err := c.Client.Discovery().RESTClient().Get().AbsPath(root).SetHeader("Accept", accept).DoRaw(ctx)
		if err != nil {
			return nil, err
		}
		var list apidiscoveryv2.APIGroupDiscoveryList
		if err := json.Unmarshal(body, &list); err != nil {
			return nil, err
		}
		groups = append(groups, list.Items...)
	}
	return groups, nil
}
