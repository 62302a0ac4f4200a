package files

import (
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/lazy"
	"example.com/why-pending/internal/snapshot"
)

// bundleNames are a support bundle's names for the kinds that it does not call by their resource.
var bundleNames = map[string]snapshot.Kind{"pvs": snapshot.KindVolume, "pvcs": snapshot.KindVolumeClaim, "resourcequota": snapshot.KindQuota}

// kindNamed returns the kind that a file or folder is named after, as "nodes" or "storage-classes".
func kindNamed(name string) snapshot.Kind {
	name, _, _ = strings.Cut(strings.ReplaceAll(name, "-", ""), ".")
	for _, a := range snapshot.APIs() {
		if a.Resource == name {
			return a.Kind
		}
	}
	return bundleNames[name]
}

func (s source) under(folder string) bool { return strings.Contains("/"+s.path, "/"+folder+"/") }

func (s source) inSupportBundle() bool { return s.under("cluster-resources") }

func (s source) inMustGather() bool { return s.under("cluster-scoped-resources") }

// hint returns the type of the objects that name none: an older support bundle has bare arrays in nodes.json and pods/shop.json.
func (s source) hint() metav1.TypeMeta {
	if !s.inSupportBundle() {
		return metav1.TypeMeta{}
	}
	name := path.Base(path.Dir(s.path))
	if name == "cluster-resources" {
		name = path.Base(s.path)
	}
	return metav1.TypeMeta{Kind: string(kindNamed(name))}
}

// failedKind returns the kind that a support bundle failed to list, if this is the file of those errors.
func (s source) failedKind() snapshot.Kind {
	if name, ok := strings.CutSuffix(path.Base(s.path), "-errors.json"); ok && s.inSupportBundle() {
		return kindNamed(strings.TrimSuffix(name, "-info"))
	}
	return ""
}

// podLogRE matches where kubectl cluster-info dump, must-gather and support bundles put a container's log.
var podLogRE = lazy.MustCompile(`(?:^|/)(?:[^/]+/[^/]+/logs\.txt|pods/.+/logs/[^/]+\.log|pods/logs/.+\.log)$`)

// otherPodsLog reports whether the file is the log of a pod that is no autoscaler. Such logs can be most of a dump.
func (s source) otherPodsLog() bool {
	place := podLogRE().FindString(s.path)
	return place != "" && !autoscalerRE().MatchString(place) && strings.Count(s.path, "/") > 2
}
