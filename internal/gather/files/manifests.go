package files

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"example.com/why-pending/internal/snapshot"
)

// Manifests returns the objects of a file, unslimmed, in order. Kinds that a snapshot does not hold are skipped.
func Manifests(in Input, defaultNamespace string) ([]metav1.Object, error) {
	r, err := Text(in)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	var objects []metav1.Object
	var add func(raw json.RawMessage) error
	add = func(raw json.RawMessage) error {
		var head struct {
			metav1.TypeMeta `json:",inline"`
			Items           []json.RawMessage `json:"items"`
		}
		if err := json.Unmarshal(raw, &head); err != nil {
			return err
		}
		for _, item := range head.Items {
			if err := add(item); err != nil {
				return err
			}
		}
		api, ok := snapshot.FindAPI(head.APIVersion, head.Kind)
		if !ok {
			return nil
		}
		obj := api.New()
		if err := json.Unmarshal(raw, obj); err != nil {
			return err
		}
		if api.Namespaced && obj.GetNamespace() == "" {
			obj.SetNamespace(defaultNamespace)
		}
		objects = append(objects, obj)
		return nil
	}
	for dec := yaml.NewYAMLOrJSONDecoder(bufio.NewReader(r), 4096); ; {
		var raw json.RawMessage
		err := dec.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err == nil && len(raw) > 0 {
			err = add(raw)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", in.Name, err)
		}
	}
}
