package change

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/snapshot"
)

// managedBy names what would put an object back as it was, or returns "". GitOps tools come first, since they drive Helm.
func managedBy(obj snapshot.Object) string {
	wire := snapshot.Wire(obj)
	labels, annotations := wire.GetLabels(), wire.GetAnnotations()
	if _, isPod := obj.(*snapshot.Pod); isPod && metav1.GetControllerOfNoCopy(wire) != nil {
		return ""
	}
	application, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":")
	owner := metav1.GetControllerOfNoCopy(wire)
	switch application = cmp.Or(application, labels["argocd.argoproj.io/instance"]); {
	case owner != nil:
		return owner.Kind + " " + owner.Name
	case application != "":
		return "Argo CD application " + application
	case labels["helm.toolkit.fluxcd.io/name"] != "":
		return "Flux HelmRelease " + labels["helm.toolkit.fluxcd.io/name"]
	case labels["kustomize.toolkit.fluxcd.io/name"] != "":
		return "Flux Kustomization " + labels["kustomize.toolkit.fluxcd.io/name"]
	case annotations["meta.helm.sh/release-name"] != "":
		return "Helm release " + annotations["meta.helm.sh/release-name"]
	case labels["app.kubernetes.io/managed-by"] == "Helm":
		return strings.TrimSpace("Helm release " + labels["app.kubernetes.io/instance"])
	}
	return ""
}
