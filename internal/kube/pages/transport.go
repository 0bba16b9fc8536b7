package pages

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
)

// splitter gives each item of an encoded list to take, and returns the list without them.
type splitter func(list io.Reader, take func(Item) error) (rest []byte, _ error)

var splitters = map[string]splitter{runtime.ContentTypeJSON: splitJSON, runtime.ContentTypeProtobuf: splitProtobuf}

// Transport is the middleware that [Trimmed] needs. It leaves all other requests alone.
func Transport(next http.RoundTripper) http.RoundTripper { return transport{next} }

type transport struct{ next http.RoundTripper }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(req)
	p, isPage := req.Context().Value(pageKey{}).(*page)
	if err != nil || !isPage || response.StatusCode != http.StatusOK {
		return response, err
	}
	encoding, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")) // After an error, none is known.
	if split := splitters[encoding]; split != nil {
		response.Body, response.ContentLength = &emptiedList{ReadCloser: response.Body, split: split, page: p}, -1
	}
	return response, nil
}

// emptiedList does its work when it is first read. client-go would repeat a request whose RoundTrip was cut off, and
// the page would get its first items twice.
type emptiedList struct {
	io.ReadCloser
	split splitter
	page  *page

	rest *bytes.Reader
	err  error
}

func (l *emptiedList) Read(into []byte) (int, error) {
	if l.rest == nil {
		rest, err := l.split(l.ReadCloser, l.page.take)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF // A list that ends early must not pass for a shorter one.
		}
		l.rest, l.err = bytes.NewReader(rest), err
	}
	if l.err != nil {
		return 0, l.err
	}
	return l.rest.Read(into)
}
