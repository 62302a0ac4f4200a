package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// json takes the JSON object or array that starts here.
func (s *scanner) json() error {
	s.inBlock, s.afterColon = false, false
	defer s.skipLineEnd()
	if peek(s.in, 1)[0] == '[' {
		discard(s.in, 1)
		start, l := s.line, s.begin(metav1.TypeMeta{})
		if err := s.jsonItems(l, true); err != nil {
			return s.brokenJSON(err, l.items > 0, nil)
		}
		return s.end(l, []byte("{}"), start)
	}
	start := s.line
	shell := splitter{findItems: true, text: s.object[:0]}
	defer func() { s.object = shell.text }()
	var l *list
	for {
		atItems, err := shell.read(s)
		if err == nil && atItems {
			if l == nil {
				l = s.begin(sniff(shell.text).TypeMeta)
			}
			err = s.jsonItems(l, false)
			shell.text = append(shell.text, ']')
		}
		if err != nil {
			return s.brokenJSON(err, l != nil, shell.text)
		}
		if !atItems {
			break
		}
	}
	if l != nil {
		return s.end(l, shell.text, start)
	}
	if h := sniff(shell.text); h.Kind == savedKind {
		return s.end(s.begin(h.TypeMeta), shell.text, start)
	} else if !h.isObject() {
		s.noteStray(shell.text, start)
		return s.text.record(shell.text)
	}
	s.queue.add(piece{Text: shell.text, Line: start}, nil)
	return nil
}

// skipLineEnd drops the end of the line on which a value closed, which is not a blank line of text.
func (s *scanner) skipLineEnd() {
	for _, end := range []string{"\n", "\r\n"} {
		if string(peek(s.in, len(end))) == end {
			discard(s.in, len(end))
			s.line++
			return
		}
	}
}

// brokenJSON returns the error for JSON that could not be split. A log line that is cut off is no error.
func (s *scanner) brokenJSON(err error, inList bool, text []byte) error {
	if _, ok := errors.AsType[malformed](err); !ok || inList {
		return err
	}
	if h := sniff(text); h.APIVersion != "" || h.Kind != "" || h.hasMetadata {
		return err
	}
	s.queue.suspect(err)
	return s.text.lines(text)
}

// jsonItems takes the elements of an array, whose bracket has been read. Those of a bare one may be log records.
func (s *scanner) jsonItems(l *list, bare bool) error {
	start := s.line
	for wantComma := false; ; {
		c, err := s.skipSpace()
		switch {
		case errors.Is(err, io.EOF):
			return cutShort(s.line, "list", start)
		case err != nil:
			return err
		case c == ']':
			discard(s.in, 1)
			return nil
		case c == ',' && wantComma:
			discard(s.in, 1)
			wantComma = false
			continue
		case wantComma || c == ',' || c == '}':
			return badJSON(s.line, c)
		}
		wantComma = true
		line, element := s.line, splitter{text: s.element[:0]}
		if _, err := element.read(s); err != nil {
			if sniff(element.text).isObject() {
				l.items++
			}
			return err
		}
		s.element = element.text
		switch h := sniff(element.text); {
		case c != '{':
		case bare && !h.hasMetadata:
			err = s.text.record(element.text)
		default:
			err = s.item(l, piece{Text: element.text, Line: line}, h.Kind != "")
		}
		if err != nil {
			return err
		}
	}
}

// skipSpace returns the next byte that is not white space, and leaves it unread.
func (s *scanner) skipSpace() (byte, error) {
	for {
		c, err := s.in.ReadByte()
		if err != nil {
			return 0, err
		}
		if c == '\n' {
			s.line++
		} else if c != ' ' && c != '\t' && c != '\r' {
			return c, s.in.UnreadByte()
		}
	}
}

func cutShort(line int, what string, start int) error {
	return malformed{placed{line, fmt.Errorf("the JSON is cut short: the %s that starts on line %d never ends", what, start)}}
}

func badJSON(line int, c byte) error {
	return malformed{placed{line, fmt.Errorf("the JSON is broken or cut short: unexpected %q", c)}}
}

// A splitter copies one JSON value by counting brackets, which is several times faster than parsing it.
// Whatever decodes the value checks the rest of its syntax.
type splitter struct {
	// findItems makes it pause after the bracket that opens the value's own "items".
	findItems bool

	text            []byte
	start, depth    int
	quoted, escaped bool
}

// A stop says why splitter.advance returned.
type stop int

const (
	needMore stop = iota
	atEnd
	atArray
	atBadByte
	atTooDeep
)

// read goes on to the end of the value, or to its items.
func (sp *splitter) read(s *scanner) (atItems bool, err error) {
	if sp.start == 0 {
		sp.start = s.line
	}
	for {
		if _, err := s.in.Peek(1); errors.Is(err, io.EOF) {
			return false, cutShort(s.line, "object", sp.start)
		} else if err != nil {
			return false, err
		}
		window := peek(s.in, s.in.Buffered())
		n, why := sp.advance(window)
		sp.text = append(sp.text, window[:n]...)
		s.line += bytes.Count(window[:n], []byte("\n"))
		discard(s.in, n)
		switch {
		case len(sp.text) > maxObject:
			return false, errTooLarge
		case why == atTooDeep:
			return false, errTooDeep
		case why == atBadByte && sp.quoted:
			return false, malformed{placed{s.line, errors.New("the JSON is broken or cut short: the line ends inside a string")}}
		case why == atBadByte:
			return false, badJSON(s.line, window[n])
		case why == atEnd:
			return false, nil
		case why == atArray && opensItems(sp.text):
			sp.depth--
			return true, nil
		}
	}
}

func opensItems(text []byte) bool {
	return bytes.HasSuffix(bytes.TrimRight(text[:len(text)-1], ": \t\r\n"), []byte(`"items"`))
}

// filler is true for the bytes that JSON allows outside strings and that leave the depth alone.
var filler = func() (table [256]bool) {
	for _, c := range []byte(" \t\r\n:0123456789+-.eEtrufalsn") {
		table[c] = true
	}
	return table
}()

// advance returns how many bytes of window belong to the value.
func (sp *splitter) advance(window []byte) (int, stop) {
	for i := 0; i < len(window); i++ {
		if sp.quoted {
			if i = sp.endOfString(window, i); i < len(window) && sp.quoted {
				return i, atBadByte
			}
			continue
		}
		switch c := window[i]; {
		case c == '\n':
			i += indentOf(window[i+1:])
		case filler[c]:
		case c == '"':
			sp.quoted = true
		case c == '{' || c == '[':
			if sp.depth++; sp.depth > maxDepth {
				return i, atTooDeep
			}
			if c == '[' && sp.depth == 2 && sp.findItems {
				return i + 1, atArray
			}
		case c != ',' && c != '}' && c != ']':
			return i, atBadByte
		case sp.depth == 0: // after a string, number or word
			return i, atEnd
		case c != ',':
			if sp.depth--; sp.depth == 0 {
				return i + 1, atEnd
			}
		}
	}
	return len(window), needMore
}

// endOfString returns the index of the closing quote, or of a line feed, or else the length of window.
func (sp *splitter) endOfString(window []byte, i int) int {
	for ; i < len(window); i++ {
		for !sp.escaped && i < len(window)-1 && !special[window[i]] {
			i++
		}
		c := window[i]
		if c == '\n' {
			break
		}
		if c == '"' && !sp.escaped {
			sp.quoted = false
			break
		}
		sp.escaped = c == '\\' && !sp.escaped
	}
	return i
}

// special is true for the bytes that matter inside a string.
var special = [256]bool{'"': true, '\\': true, '\n': true}
