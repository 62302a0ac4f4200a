package files

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// toJSON converts the plain block YAML that kubectl prints, many times faster than the YAML library.
// It returns false for anything else, valid or not, which is then the library's to judge. The next call overwrites the result.
func (b *blockYAML) toJSON(text []byte) ([]byte, bool) {
	for _, c := range text {
		if c > '~' || c < ' ' && c != '\n' {
			return nil, false
		}
	}
	*b = blockYAML{rest: text, out: slices.Grow(b.out[:0], len(text)), keys: b.keys[:0]}
	b.advance()
	ok := bytes.HasSuffix(text, []byte("\n")) && b.collection(0) && b.indent < 0
	return b.out, ok
}

// A blockYAML converts a line at a time. Its methods return false to give up.
type blockYAML struct {
	// line is what is left of the present line, and indent its column, or -1 at the end.
	line   []byte
	indent int
	rest   []byte
	out    []byte
	// keys are those of the mappings that are open.
	keys [][]byte
}

// These bound the work on one mapping and one path. The library takes over beyond them.
const (
	maxBlockKeys  = 200
	maxBlockDepth = 100
)

func (b *blockYAML) advance() {
	if len(b.rest) == 0 {
		b.line, b.indent = nil, -1
		return
	}
	b.line, b.rest, _ = bytes.Cut(b.rest, []byte("\n"))
	b.indent = indentOf(b.line)
	b.line = b.line[b.indent:]
}

func (b *blockYAML) collection(depth int) bool {
	if depth > maxBlockDepth {
		return false
	}
	if isDash(b.line) {
		return b.sequence(depth)
	}
	return b.mapping(depth)
}

func (b *blockYAML) sequence(depth int) bool {
	separator := byte('[')
	for column := b.indent; b.indent == column && isDash(b.line); separator = ',' {
		b.out = append(b.out, separator)
		skip := 1 + indentOf(b.line[1:])
		b.line, b.indent = b.line[skip:], column+skip
		if _, _, isKey := cutKey(b.line); isKey || isDash(b.line) {
			if !b.collection(depth + 1) {
				return false
			}
		} else if !b.scalar(b.line, column) {
			return false
		}
	}
	b.out = append(b.out, ']')
	return true
}

func (b *blockYAML) mapping(depth int) bool {
	column, outer := b.indent, len(b.keys)
	for separator := byte('{'); separator == '{' || b.indent == column; separator = ',' {
		key, value, ok := cutKey(b.line)
		repeated := slices.ContainsFunc(b.keys[outer:], func(k []byte) bool { return bytes.Equal(k, key) })
		if !ok || repeated || len(b.keys)-outer > maxBlockKeys {
			return false
		}
		b.keys, b.out = append(b.keys, key), append(b.out, separator)
		b.quote(key)
		b.out = append(b.out, ':')
		if !b.value(value, column, depth) {
			return false
		}
	}
	b.keys, b.out = b.keys[:outer], append(b.out, '}')
	return b.indent < column
}

// value converts what follows a key.
func (b *blockYAML) value(text []byte, column, depth int) bool {
	if len(text) > 0 {
		return b.scalar(text, column)
	}
	if b.advance(); b.indent > column || b.indent == column && isDash(b.line) {
		return b.collection(depth + 1)
	}
	b.out = append(b.out, "null"...)
	return true
}

// cutKey splits a line that starts with a plain key that is a string.
func cutKey(line []byte) (key, value []byte, ok bool) {
	if key, value, ok = bytes.Cut(line, []byte(": ")); !ok {
		key, ok = bytes.CutSuffix(line, []byte(":"))
	}
	const maxKey = 500
	return key, value, ok && len(key) < maxKey && bytes.IndexByte(key, ' ') < 0 && isString(key)
}

// scalar converts a value that starts on the present line, in a collection at column.
func (b *blockYAML) scalar(text []byte, column int) bool {
	switch string(text) {
	case "|", "|-":
		return b.literal(column, len(text) == 1)
	case "{}", "[]", "true", "false", "null", "0":
		b.out = append(b.out, text...)
	default:
		if isString(text) {
			return b.plain(text, column)
		}
		if !b.quotedOrNumber(text) {
			return false
		}
	}
	b.advance()
	return b.indent <= column
}

func (b *blockYAML) quotedOrNumber(text []byte) bool {
	const maxDigits = 18
	switch last := len(text) - 1; {
	case last > 0 && text[0] == '"' && text[last] == '"' && !bytes.ContainsAny(text[1:last], `"\`),
		last >= 0 && last < maxDigits && text[0] != '0' && len(bytes.Trim(text, "0123456789")) == 0:
		b.out = append(b.out, text...)
	case last > 0 && text[0] == '\'' && text[last] == '\'' && !bytes.ContainsRune(bytes.ReplaceAll(text[1:last], []byte("''"), nil), '\''):
		b.quote(bytes.ReplaceAll(text[1:last], []byte("''"), []byte("'")))
	default:
		return false
	}
	return true
}

// plain converts a string without quotes, which may be folded over the deeper lines.
func (b *blockYAML) plain(text []byte, column int) bool {
	text = slices.Clip(text)
	for b.advance(); b.indent > column; b.advance() {
		if len(b.line) == 0 || text[len(text)-1] == ' ' {
			return false
		}
		text = append(append(text, ' '), b.line...)
	}
	if last := text[len(text)-1]; last == ' ' || last == ':' || bytes.Contains(text, []byte(": ")) || bytes.Contains(text, []byte(" #")) {
		return false
	}
	b.quote(text)
	return true
}

// literal converts the lines under a "|".
func (b *blockYAML) literal(column int, keepEnd bool) bool {
	var text []byte
	b.advance()
	for margin := b.indent; b.indent > column; b.advance() {
		if b.indent < margin || len(b.line) == 0 {
			return false
		}
		text = append(append(append(text, strings.Repeat(" ", b.indent-margin)...), b.line...), '\n')
	}
	if !keepEnd {
		text = bytes.TrimSuffix(text, []byte("\n"))
	}
	b.quote(text)
	return true
}

func (b *blockYAML) quote(text []byte) {
	b.out, _ = jsontext.AppendQuote(b.out, text) // it is ASCII
}

// yamlWords are not strings in YAML 1.1.
var yamlWords = []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}

// isString reports whether a plain scalar that starts so is surely a string.
func isString(text []byte) bool {
	isLetter := func(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }
	switch {
	case len(text) == 0:
		return false
	case isLetter(text[0]):
		return len(text) > len("false") || !slices.ContainsFunc(yamlWords, func(w string) bool { return len(w) == len(text) && strings.EqualFold(w, string(text)) })
	case text[0] == '-':
		return len(text) > 2 && (isLetter(text[1]) || text[1] == '-' && isLetter(text[2]))
	case text[0] < '0' || text[0] > '9':
		return text[0] == '/' || text[0] == '$' || string(text) == "."
	case bytes.Count(text, []byte("-")) > 1 || bytes.Count(text, []byte(".")) > 1:
		return true
	}
	otherBase := text[0] == '0' && bytes.ContainsAny(text, "xXbBoO")
	return !otherBase && len(bytes.Trim(text, "0123456789_+-.eE")) > 0
}
