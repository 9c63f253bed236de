// Package signature signs all files of a directory, and checks them again. SHA256SUMS lists the files
// as sha256sum does, and each signer signs that list as `ssh-keygen -Y sign` does.
package signature

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// SumsFile lists the other files of a signed directory.
const SumsFile = "SHA256SUMS"

// namespace keeps a signature that was made for another purpose, such as a git commit, from serving here.
const namespace = "muster"

// signatureFile names the signature of the first signer SHA256SUMS.sig, that of the second SHA256SUMS.2.sig, and so on.
func signatureFile(number int) string {
	if number == 1 {
		return SumsFile + ".sig"
	}
	return fmt.Sprintf("%s.%d.sig", SumsFile, number)
}

// signatureNumber is the inverse of signatureFile. It is 0 for any other name.
func signatureNumber(name string) int {
	if name == signatureFile(1) {
		return 1
	}
	number, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(name, SumsFile+"."), ".sig"))
	if err != nil || number < 1 || signatureFile(number) != name {
		return 0
	}
	return number
}

func isSignatureFile(name string) bool { return signatureNumber(name) > 0 }

// Present reports whether a directory has SHA256SUMS or a signature.
func Present(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == SumsFile || isSignatureFile(entry.Name()) })
}

// A Signature fits SHA256SUMS. That says nothing yet of whose key made it.
type Signature struct {
	File string
	Key  ssh.PublicKey
}

// Fingerprint names the key as ssh-keygen does.
func (s Signature) Fingerprint() string { return ssh.FingerprintSHA256(plainKey(s.Key)) }

// plainKey is the key itself, also if it comes in a certificate.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

// A Result is what [Check] has found in a directory.
type Result struct {
	// Files counts those that SHA256SUMS lists.
	Files      int
	Signatures []Signature
	// Problems name each file that differs from SHA256SUMS, and each signature that does not fit it.
	Problems []string

	// sums is the text of SHA256SUMS.
	sums []byte
}

// Check holds a directory to its SHA256SUMS, and that to each signature. An error means that a file could not be read.
func Check(dir string) (Result, error) {
	found, err := list(dir)
	if err != nil {
		return Result{}, err
	}
	if found.irregular[SumsFile] != "" {
		return Result{Problems: found.irregularities()}, nil
	}
	text, err := readRegular(filepath.Join(dir, SumsFile), maxSumsBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return Result{Problems: []string{SumsFile + " is missing"}}, nil
	}
	if err != nil {
		return Result{}, err
	}

	result := Result{sums: text}
	for _, name := range found.signatures {
		armored, err := readRegular(filepath.Join(dir, name), maxSignatureBytes)
		if err != nil {
			return Result{}, err
		}
		key, err := verify(text, armored)
		if err != nil {
			result.Problems = append(result.Problems, fmt.Sprintf("%s %v", name, err))
			continue
		}
		result.Signatures = append(result.Signatures, Signature{File: name, Key: key})
	}
	listed, err := parseSums(text)
	if err != nil {
		result.Problems = append(result.Problems, err.Error())
		return result, nil
	}
	result.Files = len(listed)
	result.Problems = append(result.Problems, found.differences(listed)...)
	return result, nil
}

// verify returns the key that has signed the text.
func verify(text, armored []byte) (ssh.PublicKey, error) {
	// No list covers a signature's file, so it must not be able to hold anything else.
	block, rest := pem.Decode(armored)
	alone := block != nil && len(block.Headers) == 0 && len(bytes.TrimSpace(rest)) == 0 &&
		bytes.LastIndex(armored, []byte("-----BEGIN ")) == 0
	if !alone {
		return nil, errors.New("holds something else than one SSH signature")
	}
	signature, err := sshsig.Unarmor(armored)
	switch {
	case err != nil:
		return nil, fmt.Errorf("is no SSH signature that muster can read: %w", err)
	case signature.Namespace != namespace:
		return nil, fmt.Errorf("was made for the namespace %q, not %q", signature.Namespace, namespace)
	case usesSHA1(signature.Signature.Format):
		return nil, fmt.Errorf("is of the kind %s, which rests on SHA-1 and is refused", signature.Signature.Format)
	}
	err = sshsig.Verify(bytes.NewReader(text), signature, signature.PublicKey, signature.HashAlgorithm, namespace)
	if err != nil {
		return nil, fmt.Errorf("does not fit %s: one of the two was changed after signing", SumsFile)
	}
	return signature.PublicKey, nil
}

func usesSHA1(algorithm string) bool { return algorithm == ssh.KeyAlgoRSA || algorithm == "ssh-dss" }

// A Refusal says what is wrong with the files that were to be signed.
type Refusal struct{ Problems []string }

func (r *Refusal) Error() string { return strings.Join(r.Problems, "\n") }

// Signed is what [Sign] has done.
type Signed struct {
	Signature
	// Files counts those that SHA256SUMS lists.
	Files int
	// Already is true if the key had signed before, so that nothing was written.
	Already bool
}

// Sign adds a signature to a directory. The first signer also writes SHA256SUMS. A further signer
// signs the same list, and only if the files and the earlier signatures still fit it.
//
// approve is called after the files are hashed, so that what it has looked at is what gets signed.
func Sign(dir string, signer ssh.Signer, approve func() error) (Signed, error) {
	state, err := prepare(dir)
	if err == nil {
		err = approve()
	}
	if err != nil {
		return Signed{}, err
	}
	signed := Signed{Signature: Signature{File: signatureFile(1), Key: signer.PublicKey()}, Files: state.Files}
	for _, earlier := range state.Signatures {
		if sameKey(earlier.Key, signed.Key) {
			return Signed{Signature: earlier, Files: state.Files, Already: true}, nil
		}
		signed.File = signatureFile(signatureNumber(earlier.File) + 1)
	}

	signature, err := sshsig.Sign(bytes.NewReader(state.sums), sha2Signer{signer}, sshsig.HashSHA512, namespace)
	if err != nil {
		return Signed{}, fmt.Errorf("cannot sign: %w", err)
	}
	armored := sshsig.Armor(signature)
	if _, err := verify(state.sums, armored); err != nil {
		return Signed{}, fmt.Errorf("the key's signature %w; use another key", err)
	}
	// An agent may have waited minutes for its user.
	now, err := prepare(dir)
	if err != nil {
		return Signed{}, err
	}
	if !bytes.Equal(now.sums, state.sums) {
		return Signed{}, &Refusal{Problems: []string{"its files changed while they were being signed"}}
	}
	return signed, write(dir, state.sums, signed.File, armored)
}

// prepare returns the list that is to be signed, and the signatures that it has.
func prepare(dir string) (result Result, err error) {
	if Present(dir) {
		result, err = Check(dir)
	} else {
		var found listing
		found, err = list(dir)
		result = Result{Files: len(found.sums), Problems: found.irregularities(), sums: found.sums.marshal()}
	}
	if err == nil && len(result.Problems) > 0 {
		err = &Refusal{Problems: result.Problems}
	}
	return result, err
}

// ErrNotWritten marks a signature that was made, but could not be saved.
var ErrNotWritten = errors.New("cannot write the signature")

func write(dir string, sums []byte, name string, armored []byte) error {
	if !Present(dir) {
		if err := renameio.WriteFile(filepath.Join(dir, SumsFile), sums, 0o666, renameio.WithTempDir(dir)); err != nil {
			return fmt.Errorf("%w: %w", ErrNotWritten, err)
		}
	}
	// A rename would replace the signature of somebody who signs at the same moment.
	path := filepath.Join(dir, name)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotWritten, err)
	}
	_, err = file.Write(armored)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(path)
		return fmt.Errorf("%w: %w", ErrNotWritten, err)
	}
	return nil
}

// sha2Signer has every RSA key sign with SHA-512. The library does that for a plain
// key, but leaves one in a certificate to SHA-1, which OpenSSH refuses.
type sha2Signer struct{ ssh.Signer }

func (s sha2Signer) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	if plainKey(s.PublicKey()).Type() == ssh.KeyAlgoRSA {
		return s.SignWithAlgorithm(random, data, ssh.KeyAlgoRSASHA512)
	}
	return s.Signer.Sign(random, data)
}

func (s sha2Signer) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	signer, ok := s.Signer.(ssh.AlgorithmSigner)
	if !ok {
		return nil, fmt.Errorf("the key cannot sign with %s", algorithm)
	}
	return signer.SignWithAlgorithm(random, data, algorithm)
}
