package paste

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/lazy"
	"example.com/why-pending/internal/snapshot"
)

// custom reads a NodePool, a NodeClaim or a node class, which kubectl prints field by field with the names spelt as words.
// It returns nil for any other kind, and for one that is cut off.
func (r *reader) custom(meta metav1.ObjectMeta, b block) metav1.Object {
	version := b.value("API Version")
	api, ok := snapshot.FindAPI(version, b.value("Kind"))
	if !ok || !api.Custom || !slices.Contains(api.Versions, version[strings.IndexByte(version, '/')+1:]) {
		return nil
	}
	if !b.has("Status", "Events") {
		r.Warnings = append(r.Warnings, "the description of "+string(api.Kind)+" "+meta.Name+" is cut short, and was skipped")
		return nil
	}
	obj := api.New()
	r.fill(reflect.ValueOf(obj).Elem(), field{body: b})
	obj.SetName(meta.Name)
	obj.SetNamespace(meta.Namespace)
	obj.SetLabels(meta.Labels)
	obj.SetAnnotations(meta.Annotations)
	return obj
}

// fill sets v from a field, and leaves alone what does not fit.
func (r *reader) fill(v reflect.Value, f field) {
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch target := v.Addr().Interface().(type) {
	case *resource.Quantity:
		*target, _ = quantity(f.value)
	case json.Unmarshaler:
		_ = target.UnmarshalJSON([]byte(strconv.Quote(f.value)))
		// A deletionTimestamp is a pointer, and may lie ahead.
		if t, err := time.Parse(time.RFC3339, f.value); err == nil && f.key != "Deletion Timestamp" {
			r.see(t)
		}
	default:
		r.fillPlain(v, f)
	}
}

func (r *reader) fillPlain(v reflect.Value, f field) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(f.value)
	case reflect.Bool:
		v.SetBool(f.value == "true")
	case reflect.Int, reflect.Int32, reflect.Int64:
		v.SetInt(int64(number(f.value)))
	case reflect.Struct:
		for child := range f.body.fields() {
			if member := memberCalled(v, child.key); member.IsValid() {
				r.fill(member, child)
			}
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for child := range f.body.fields() {
			value := reflect.New(v.Type().Elem()).Elem()
			r.fill(value, child)
			v.SetMapIndex(reflect.ValueOf(mapKey(child.key)).Convert(v.Type().Key()), value)
		}
	case reflect.Slice:
		for _, element := range elements(f.body, v.Type().Elem().Kind() == reflect.Struct) {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			r.fill(v.Index(v.Len()-1), element)
		}
	}
}

// memberCalled returns the member of a struct whose JSON name kubectl prints as label, or the zero Value.
func memberCalled(v reflect.Value, label string) reflect.Value {
	for _, member := range reflect.VisibleFields(v.Type()) {
		name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		if name != "" && name != "managedFields" && strings.EqualFold(name, strings.ReplaceAll(label, " ", "")) {
			return v.FieldByIndex(member.Index)
		}
	}
	return reflect.Value{}
}

var (
	wordsRE     = lazy.MustCompile(`^[A-Za-z -]+$`)
	wordStartRE = lazy.MustCompile(`(?:^|-)[A-Z]+`)
)

// mapKey undoes what kubectl does to a key that has only letters and dashes: ephemeral-storage becomes "Ephemeral - Storage".
func mapKey(label string) string {
	if !wordsRE().MatchString(label) {
		return label
	}
	return wordStartRE().ReplaceAllStringFunc(strings.ReplaceAll(label, " ", ""), strings.ToLower)
}

// elements cuts a list apart. Nothing marks where one struct ends, but the keys of each are in order.
func elements(b block, structs bool) []field {
	var all []field
	previous := ""
	for f := range b.fields() {
		key := strings.ToLower(f.key)
		if !structs {
			all = append(all, field{value: f.text})
			continue
		}
		if len(all) == 0 || key <= previous {
			all = append(all, field{})
		}
		last := &all[len(all)-1]
		last.body, previous = append(append(last.body, f.line), f.body...), key
	}
	return all
}
