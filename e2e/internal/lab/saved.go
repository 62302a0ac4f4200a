package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// LoadFile is Load for a file of YAML or JSON objects or Lists. Unless at is
// zero, every time in it moves so that at becomes now.
func (c *Cluster) LoadFile(ctx context.Context, path string, at time.Time) error {
	saved, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var shift time.Duration
	if !at.IsZero() {
		shift = time.Since(at).Truncate(time.Second)
	}
	objects, err := Decode(saved, shift)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return c.Load(ctx, slices.Values(objects))
}

// Decode returns the objects in YAML or JSON documents and Lists, with every
// time moved by shift.
func Decode(saved []byte, shift time.Duration) ([]Object, error) {
	var objects []Object
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(saved), 4096)
	for {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(raw) == 0 || string(raw) == "null" {
			continue
		}
		document, err := runtime.Decode(unstructured.UnstructuredJSONScheme, Shift(raw, shift))
		if err != nil {
			return nil, err
		}
		switch document := document.(type) {
		case *unstructured.Unstructured:
			objects = append(objects, document)
		case *unstructured.UnstructuredList:
			for i := range document.Items {
				objects = append(objects, &document.Items[i])
			}
		}
	}
}

var (
	timestamp = regexp.MustCompile(`20\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d`)
	// The value of Cluster Autoscaler's taints is a Unix time.
	taintTime = regexp.MustCompile(`(ClusterAutoscaler",[^{}]*"value": ?")(\d{10})"`)
	klogTime  = regexp.MustCompile(`(?m)^[IWEF]\d{4} \d\d:\d\d:\d\d`)
)

// Shift moves every time in JSON or in an autoscaler's log by whole seconds,
// those inside strings too. A klog header has no year, and is read as this year's.
func Shift(text []byte, by time.Duration) []byte {
	if by == 0 {
		return text
	}
	move := func(stamp []byte, layout string) []byte {
		t, err := time.Parse(layout, string(stamp))
		if err != nil {
			return stamp // It only looks like a time.
		}
		if t.Year() == 0 {
			t = t.AddDate(time.Now().Year(), 0, 0)
		}
		return t.Add(by).AppendFormat(nil, layout)
	}
	text = timestamp.ReplaceAllFunc(text, func(stamp []byte) []byte {
		return move(stamp, time.DateOnly+string(stamp[len(time.DateOnly)])+time.TimeOnly)
	})
	text = klogTime.ReplaceAllFunc(text, func(header []byte) []byte {
		return slices.Concat(header[:1], move(header[1:], "0102 "+time.TimeOnly))
	})
	return taintTime.ReplaceAllFunc(text, func(taint []byte) []byte {
		parts := taintTime.FindSubmatch(taint)
		seconds, _ := strconv.ParseInt(string(parts[2]), 10, 64) // Ten digits always parse.
		return fmt.Appendf(nil, `%s%d"`, parts[1], seconds+int64(by/time.Second))
	})
}
