package files

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
)

// Manifests returns the objects of a file, or of a folder's .yaml, .yml and .json files, in order and with all their fields.
// Those of a namespaced kind that name no namespace get defaultNamespace. Kinds that a snapshot does not hold are
// skipped, so the result may be empty; an input that has no object of any kind is an error.
func Manifests(in Input, defaultNamespace string) ([]metav1.Object, error) {
	var (
		objects []metav1.Object
		seen    bool
		failure error
	)
	w := walker{skip: func(src source, err error) {
		if isManifest(src) {
			failure = cmp.Or(failure, fmt.Errorf("%s: %w", src.name, err))
		}
	}}
	w.visit = func(src source, r *bufio.Reader) error {
		if !isManifest(src) {
			return nil
		}
		q := &queue{options: everyField}
		q.take = func(d decoded, _ *list) {
			switch {
			case d.object != nil:
				if d.api.Namespaced && d.object.GetNamespace() == "" {
					d.object.SetNamespace(defaultNamespace)
				}
				objects = append(objects, d.object)
			case d.api.Kind != "":
				q.fail(placed{d.line, errors.New(unreadVersion(d))})
			default:
				q.fail(misnamed(d))
			}
		}
		s := &scanner{in: r, queue: q, text: &textSink{}}
		err := cmp.Or(s.run(), q.failure, q.suspicion)
		if seen = seen || q.recognized; q.recognized {
			return cmp.Or(err, s.stray)
		}
		return err
	}
	if err := w.walk(context.Background(), in); err != nil || failure != nil {
		return nil, cmp.Or(err, failure)
	}
	if !seen {
		return nil, fmt.Errorf("%s: it holds no Kubernetes object", in.Name)
	}
	return objects, nil
}

func isManifest(src source) bool {
	return !src.found() || slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(src.path))
}

// misnamed returns an error for one of Kubernetes' own kinds in another group or case, or mistyped, which the API server would refuse.
func misnamed(d decoded) error {
	if strings.Contains(d.GroupVersionKind().Group, ".") {
		return nil // a custom kind may have any name
	}
	for _, a := range snapshot.APIs() {
		mistyped := a.Group == d.GroupVersionKind().Group && words.Nearest(d.Kind, []string{string(a.Kind)}) != ""
		if mistyped || strings.EqualFold(d.Kind, string(a.Kind)) {
			return placed{d.line, fmt.Errorf("there is no kind %s in %s: use %s and %s", d.Kind, d.APIVersion, a.GroupVersionKind().GroupVersion(), a.Kind)}
		}
	}
	return nil
}
