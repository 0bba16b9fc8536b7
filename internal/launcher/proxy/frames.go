package proxy

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

const (
	protobufMagic = "k8s\x00"
	lengthBytes   = 4
	bufferSize    = 32 << 10
)

// event is what the proxy needs to know of a watch's event.
type event struct {
	Type   watch.EventType `json:"type"`
	Object eventObject     `json:"object"`
	// frame is the event as it came. It is valid until the next is read.
	frame []byte
}

type eventObject struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        eventMetadata `json:"metadata"`
}

type eventMetadata struct {
	Namespace       string            `json:"namespace,omitempty"`
	Name            string            `json:"name,omitempty"`
	UID             string            `json:"uid,omitempty"`
	ResourceVersion string            `json:"resourceVersion"`
	Labels          map[string]string `json:"labels,omitempty"`
}

// frames reads a watch's response in JSON or protobuf, one event at a time.
type frames struct {
	reader   *bufio.Reader
	protobuf bool
	buffer   []byte
	// unlessHas, if set, leaves a creation undecoded unless it has that text.
	unlessHas []byte
}

func framesOf(response *http.Response) *frames {
	protobuf := strings.HasPrefix(response.Header.Get("Content-Type"), runtime.ContentTypeProtobuf)
	return &frames{reader: bufio.NewReaderSize(response.Body, bufferSize), protobuf: protobuf}
}

// withoutCBOR leaves an Accept header with the encodings that frames can read.
func withoutCBOR(accept string) string {
	isCBOR := func(offer string) bool { return strings.Contains(offer, "cbor") }
	return strings.Join(slices.DeleteFunc(strings.Split(accept, ","), isCBOR), ",")
}

func (f *frames) next() (e event, _ error) {
	const mostKept = 64 << 10
	if cap(f.buffer) > mostKept {
		f.buffer = nil
	}
	read, decode, creation := f.readLine, f.decodeJSON, []byte(`{"type":"ADDED"`)
	start := 0
	if f.protobuf {
		read, decode, creation = f.readFrame, f.decodeProtobuf, []byte("\n\x05ADDED")
		start = lengthBytes
	}
	if err := read(); err != nil {
		return e, err
	}
	if f.unlessHas != nil && bytes.HasPrefix(f.buffer[start:], creation) && !bytes.Contains(f.buffer, f.unlessHas) {
		return event{Type: watch.Added, frame: f.buffer}, nil
	}
	return decode()
}

func (f *frames) readLine() (err error) {
	f.buffer = f.buffer[:0]
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var piece []byte
		piece, err = f.reader.ReadSlice('\n')
		f.buffer = append(f.buffer, piece...)
	}
	return err
}

func (f *frames) readFrame() error {
	prefix, err := f.reader.Peek(lengthBytes)
	if err != nil {
		return err
	}
	size := lengthBytes + int(binary.BigEndian.Uint32(prefix))
	f.buffer = slices.Grow(f.buffer[:0], size)[:size]
	_, err = io.ReadFull(f.reader, f.buffer)
	return err
}

func (f *frames) decodeJSON() (e event, err error) {
	e.frame = f.buffer
	err = utiljson.Unmarshal(f.buffer, &e)
	return e, err
}

// decodeProtobuf relies on every kind having its metadata as its first field.
func (f *frames) decodeProtobuf() (e event, _ error) {
	var outer metav1.WatchEvent
	if err := outer.Unmarshal(f.buffer[lengthBytes:]); err != nil {
		return e, err
	}
	e.Type, e.frame = watch.EventType(outer.Type), f.buffer
	if e.Type == watch.Error {
		return e, nil
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(outer.Object.Raw[min(len(protobufMagic), len(outer.Object.Raw)):]); err != nil {
		return e, err
	}
	var obj metav1.PartialObjectMetadata
	err := obj.Unmarshal(envelope.Raw)
	e.Object.APIVersion, e.Object.Kind = envelope.APIVersion, envelope.Kind
	e.Object.Metadata = eventMetadata{
		Namespace: obj.Namespace, Name: obj.Name, UID: string(obj.UID),
		ResourceVersion: obj.ResourceVersion, Labels: obj.Labels,
	}
	return e, err
}

func (e event) name() types.NamespacedName {
	return types.NamespacedName{Namespace: e.Object.Metadata.Namespace, Name: e.Object.Metadata.Name}
}

func (e event) isDrainRequest(ring string) bool {
	return e.Object.Metadata.Labels[v1alpha1.DrainLabel(ring)] == v1alpha1.DrainRequested
}

// endsInitialEvents reports whether an event is the bookmark that follows the existing objects.
func (e event) endsInitialEvents() bool {
	return e.Type == watch.Bookmark && strings.Contains(string(e.frame), metav1.InitialEventsAnnotationKey)
}

// asDeletion turns an event of a read, which has been decoded once already, into the deletion of its object.
func (f *frames) asDeletion(e event) event {
	e.Type = watch.Deleted
	if !f.protobuf {
		// The type is an event's first field.
		e.frame = bytes.Replace(e.frame, []byte(watch.Added), []byte(watch.Deleted), 1)
		return e
	}
	var outer metav1.WatchEvent
	_ = outer.Unmarshal(e.frame[lengthBytes:])
	e.frame = protobufFrame(watch.Deleted, outer.Object.Raw)
	return e
}

// bookmark returns one in the encoding that is being read. Its parts cannot fail to encode.
func (f *frames) bookmark(kind metav1.TypeMeta, version string) event {
	e := event{
		Type: watch.Bookmark, Object: eventObject{TypeMeta: kind, Metadata: eventMetadata{ResourceVersion: version}},
	}
	if !f.protobuf {
		text, _ := utiljson.Marshal(e)
		e.frame = fmt.Appendln(nil, string(text))
		return e
	}
	obj, _ := (&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}}).Marshal()
	envelope, _ := (&runtime.Unknown{
		TypeMeta: runtime.TypeMeta{APIVersion: kind.APIVersion, Kind: kind.Kind}, Raw: obj,
	}).Marshal()
	e.frame = protobufFrame(watch.Bookmark, fmt.Append(nil, protobufMagic, string(envelope)))
	return e
}

func protobufFrame(kind watch.EventType, object []byte) []byte {
	outer, _ := (&metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: object}}).Marshal()
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(outer))), outer...)
}
