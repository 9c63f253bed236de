package wire

import (
	"bufio"
	"bytes"
	"crypto/ecdh"
	"crypto/hpke"
	"encoding/base64"
	"fmt"
	"io"
)

// Commands carry the TLS key and the env script, and srun does not encrypt its
// input. So there a worker announces a fresh public key, and each write to it is
// a line of HPKE ciphertext. That keeps out those who listen; whoever can change
// the stream could change the uploaded binary too.

// SealVariable is set for a worker that is to expect sealed commands.
const SealVariable = "MUSTER_WORKER_SEALED"

// KeyWord starts the line that has the worker's public key.
const KeyWord = "muster:key"

var (
	kem, kdf, aead = hpke.DHKEM(ecdh.X25519()), hpke.HKDFSHA256(), hpke.AES256GCM()
	asText         = base64.StdEncoding
)

type sealer struct {
	w      io.Writer
	sender *hpke.Sender
}

// Seal returns a writer for the worker that has announced a key.
func Seal(w io.Writer, announced string) (io.Writer, error) {
	raw, _ := asText.DecodeString(announced) // what is left of a garbled one is no key
	key, err := kem.NewPublicKey(raw)
	if err != nil {
		return nil, fmt.Errorf("the worker's key is garbled: %w", err)
	}
	opening, sender, err := hpke.NewSender(key, kdf, aead, nil)
	if err == nil {
		_, err = fmt.Fprintln(w, asText.EncodeToString(opening))
	}
	return sealer{w, sender}, err
}

func (s sealer) Write(message []byte) (int, error) {
	sealed, err := s.sender.Seal(nil, message)
	if err == nil {
		_, err = fmt.Fprintln(s.w, asText.EncodeToString(sealed))
	}
	if err != nil {
		return 0, err
	}
	return len(message), nil
}

type unsealer struct {
	lines     *bufio.Reader
	key       hpke.PrivateKey
	recipient *hpke.Recipient // nil until the first line
	plain     bytes.Reader
}

// Unseal announces a key, and returns a reader of what is then sealed to it.
func Unseal(r io.Reader, announce io.Writer) (io.Reader, error) {
	key, err := kem.GenerateKey()
	if err == nil {
		_, err = fmt.Fprintf(announce, "\n%s %s\n", KeyWord, asText.EncodeToString(key.PublicKey().Bytes()))
	}
	return &unsealer{lines: bufio.NewReader(r), key: key}, err
}

func (u *unsealer) Read(p []byte) (int, error) {
	for u.plain.Len() == 0 {
		line, err := u.lines.ReadString('\n')
		if err != nil {
			return 0, err
		}
		data, err := asText.DecodeString(line)
		switch {
		case err != nil:
		case u.recipient == nil:
			u.recipient, err = hpke.NewRecipient(data, u.key, kdf, aead, nil)
		default:
			data, err = u.recipient.Open(nil, data)
			u.plain.Reset(data)
		}
		if err != nil {
			return 0, err
		}
	}
	return u.plain.Read(p)
}
