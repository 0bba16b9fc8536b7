package pages

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

// A response in protobuf is the prefix and a runtime.Unknown, one of whose fields is the list. Every field of either
// message is a tag, a length and that many bytes.
const (
	protobufPrefix  = "k8s\x00"
	lengthDelimited = 2
	listTag         = 2<<3 | lengthDelimited
	itemTag         = 2<<3 | lengthDelimited
)

var errNotAList = errors.New("the response is not a list in protobuf")

func splitProtobuf(response io.Reader, take func(Item) error) ([]byte, error) {
	prefix := make([]byte, len(protobufPrefix))
	if _, err := io.ReadFull(response, prefix); err != nil {
		return nil, err
	}
	if string(prefix) != protobufPrefix {
		return nil, errNotAList
	}
	var item bytes.Buffer
	takeItem := func(value io.Reader) ([]byte, error) {
		item.Reset()
		if _, err := item.ReadFrom(value); err != nil {
			return nil, err
		}
		return nil, take(Item{Bytes: item.Bytes(), protobuf: true})
	}
	hasList := false
	envelope, err := rewriteField(response, listTag, func(list io.Reader) ([]byte, error) {
		hasList = true
		return rewriteField(list, itemTag, takeItem)
	})
	if err == nil && !hasList {
		err = io.ErrUnexpectedEOF
	}
	return append(prefix, envelope...), err
}

// rewriteField copies a message, with what rewrite returns in place of each field that has the tag. If that is nil, the
// field is left out.
func rewriteField(message io.Reader, tag uint64, rewrite func(io.Reader) ([]byte, error)) (out []byte, _ error) {
	in := bufio.NewReader(message)
	for {
		found, err := binary.ReadUvarint(in)
		if errors.Is(err, io.EOF) {
			return out, nil
		} else if err != nil {
			return nil, err
		}
		if found&7 != lengthDelimited {
			return nil, errNotAList
		}
		length, err := binary.ReadUvarint(in)
		if err != nil {
			return nil, err
		}
		read := io.ReadAll
		if found == tag {
			read = rewrite
		}
		value, err := read(&exactly{io.LimitedReader{R: in, N: int64(length)}})
		if err != nil {
			return nil, err
		}
		if value != nil {
			out = append(binary.AppendUvarint(binary.AppendUvarint(out, found), uint64(len(value))), value...)
		}
	}
}

// exactly fails if its reader ends before the limit.
type exactly struct{ limited io.LimitedReader }

func (e *exactly) Read(into []byte) (int, error) {
	n, err := e.limited.Read(into)
	if errors.Is(err, io.EOF) && e.limited.N > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
