package render

import (
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape spells out, as Go would, whatever could steer a terminal or hide text:
// control characters other than tab, bidi overrides, invisible characters and
// bytes that are not UTF-8.
func Escape(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, unsafeToShow) {
		return s
	}
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case unsafeToShow(r):
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		default:
			b.WriteRune(r)
		}
		s = s[size:]
	}
	return b.String()
}

func unsafeToShow(r rune) bool { return r != '\t' && !unicode.IsGraphic(r) }

// escaping hands write a copy of the report with every string escaped, so that
// no layout and no new field can forget to.
func escaping[R any](write Writer[R]) Writer[R] {
	return func(w io.Writer, r *R, o Options) error {
		return write(w, escapedCopy(reflect.ValueOf(r)).Interface().(*R), o)
	}
}

func escapedCopy(v reflect.Value) reflect.Value {
	if v.IsZero() {
		return v
	}
	out := reflect.New(v.Type()).Elem()
	switch v.Kind() {
	case reflect.String:
		out.SetString(Escape(v.String()))
	case reflect.Pointer:
		out.Set(reflect.New(v.Type().Elem()))
		out.Elem().Set(escapedCopy(v.Elem()))
	case reflect.Struct:
		for i := range v.NumField() {
			out.Field(i).Set(escapedCopy(v.Field(i)))
		}
	case reflect.Slice:
		out.Set(reflect.MakeSlice(v.Type(), v.Len(), v.Len()))
		for i := range v.Len() {
			out.Index(i).Set(escapedCopy(v.Index(i)))
		}
	case reflect.Map:
		out.Set(reflect.MakeMap(v.Type()))
		for key, value := range v.Seq2() {
			out.SetMapIndex(escapedCopy(key), escapedCopy(value))
		}
	default:
		return v
	}
	return out
}
