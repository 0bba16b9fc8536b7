package pages

import (
	"encoding/json"
	"fmt"
	"io"
)

// splitJSON takes a list's fields in any order. Those of a custom resource have kind and metadata after the items.
func splitJSON(list io.Reader, take func(Item) error) ([]byte, error) {
	decoder, rest := json.NewDecoder(list), map[string]json.RawMessage{"items": []byte("[]")}
	if err := expect(decoder, '{'); err != nil {
		return nil, err
	}
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		if name == "items" {
			err = takeItems(decoder, take)
		} else {
			var value json.RawMessage
			err = decoder.Decode(&value)
			rest[fmt.Sprint(name)] = value
		}
		if err != nil {
			return nil, err
		}
	}
	if err := expect(decoder, '}'); err != nil {
		return nil, err
	}
	// An HTTP/1.1 connection is used again only if its response has been read to the end.
	if _, err := io.Copy(io.Discard, list); err != nil {
		return nil, err
	}
	return json.Marshal(rest)
}

func takeItems(decoder *json.Decoder, take func(Item) error) error {
	// A list with no items may have null.
	if first, err := decoder.Token(); err != nil || first == nil {
		return err
	}
	var item json.RawMessage
	for decoder.More() {
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		if err := take(Item{Bytes: item}); err != nil {
			return err
		}
	}
	return expect(decoder, ']')
}

func expect(decoder *json.Decoder, want json.Delim) error {
	token, err := decoder.Token()
	if err == nil && token != want {
		return fmt.Errorf("the response is not a list: it lacks a %s", want)
	}
	return err
}
