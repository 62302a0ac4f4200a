package bigcluster

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/why-pending/e2e/internal/lab"
)

// managedFields returns entries of about the size that the API server would keep for the object.
func managedFields(object lab.Object, specManager, statusManager string) []metav1.ManagedFieldsEntry {
	content := must(runtime.DefaultUnstructuredConverter.ToUnstructured(object))
	entry := func(manager, subresource string, set fieldSet) metav1.ManagedFieldsEntry {
		entry := metav1.ManagedFieldsEntry{
			Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, Subresource: subresource,
			APIVersion: object.GetObjectKind().GroupVersionKind().GroupVersion().String(),
			Time:       new(object.GetCreationTimestamp()), FieldsType: "FieldsV1", FieldsV1: &metav1.FieldsV1{},
		}
		entry.FieldsV1.SetRawBytes(must(json.Marshal(set)))
		return entry
	}
	labels := fieldSet{}
	for key := range object.GetLabels() {
		labels["f:"+key] = fieldSet{}
	}
	return []metav1.ManagedFieldsEntry{
		entry(specManager, "", fieldSet{"f:metadata": {"f:labels": labels}, "f:spec": fieldsOf(content["spec"], 5)}),
		entry(statusManager, "status", fieldSet{"f:status": fieldsOf(content["status"], 3)}),
	}
}

// fieldSet is a tree in the FieldsV1 format.
type fieldSet map[string]fieldSet

func fieldsOf(value any, depth int) fieldSet {
	set := fieldSet{}
	if depth == 0 {
		return set
	}
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range value {
			set["f:"+name] = fieldsOf(inner, depth-1)
		}
	case []any:
		for _, item := range value {
			if key := listKey(item); key != "" {
				set[key] = fieldsOf(item, depth-1)
				set[key]["."] = fieldSet{}
			}
		}
	}
	return set
}

// listKey names an item of a list that is merged by key, or returns "".
func listKey(item any) string {
	fields, _ := item.(map[string]any)
	for _, key := range []string{"name", "type"} {
		if value, ok := fields[key].(string); ok {
			return fmt.Sprintf("k:{%q:%q}", key, value)
		}
	}
	return ""
}

// must is for encoding the generator's own values, where an error is a bug.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
