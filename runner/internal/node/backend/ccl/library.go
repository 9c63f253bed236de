package ccl

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"unsafe"

	"muster/runner/internal/node/backend"
)

// uniqueID is passed by value, which purego can do only for a struct.
type uniqueID struct{ bytes [128]byte }

// library is the interface that RCCL and NCCL share.
type library struct {
	file *sharedObject

	getVersion    func(code *int32) int32
	getUniqueID   func(id *uniqueID) int32
	commInitRank  func(comm *uintptr, ranks int32, id uniqueID, rank int32) int32
	commSplit     func(comm uintptr, colour, key int32, group *uintptr, config uintptr) int32 // may be nil
	commDestroy   func(comm uintptr) int32
	errorText     func(result int32) string
	lastError     func(comm uintptr) string            // may be nil
	setEncryption func(config *encryptionConfig) int32 // may be nil

	asyncError, groupStart, groupEnd, send, recv           symbol
	allReduce, allGather, reduceScatter, broadcast, reduce symbol
	// Where one of these is missing, grouped sends and receives do its work.
	gather, scatter, allToAll, allToAllV symbol
}

func bindLibrary(file *sharedObject) (*library, error) {
	l := &library{
		file:       file,
		asyncError: file.required("ncclCommGetAsyncError"),
		groupStart: file.required("ncclGroupStart"), groupEnd: file.required("ncclGroupEnd"),
		send: file.required("ncclSend"), recv: file.required("ncclRecv"),
		allReduce: file.required("ncclAllReduce"), allGather: file.required("ncclAllGather"),
		reduceScatter: file.required("ncclReduceScatter"),
		broadcast:     file.required("ncclBroadcast"), reduce: file.required("ncclReduce"),
		gather: file.optional("ncclGather"), scatter: file.optional("ncclScatter"),
		allToAll:  file.optional("ncclAlltoAll", "ncclAllToAll"),
		allToAllV: file.optional("ncclAlltoAllv", "ncclAllToAllv"),
	}
	bind(&l.getVersion, file.required("ncclGetVersion"))
	bind(&l.getUniqueID, file.required("ncclGetUniqueId"))
	bind(&l.commInitRank, file.required("ncclCommInitRank"))
	bind(&l.commDestroy, file.required("ncclCommDestroy"))
	bind(&l.errorText, file.required("ncclGetErrorString"))
	bind(&l.commSplit, file.optional("ncclCommSplit"))
	bind(&l.lastError, file.optional("ncclGetLastError"))
	bind(&l.setEncryption, file.optional("ncclSetEncryption"))
	return l, file.complete()
}

func (l *library) versionCode() (code int32) {
	l.getVersion(&code)
	return code
}

func (l *library) version() string {
	code := l.versionCode()
	return fmt.Sprintf("%d.%d.%d", code/10000, code/100%100, code%100)
}

func (l *library) check(call string, result int32) error {
	const success, remoteError = 0, 6
	if result == success {
		return nil
	}
	text := fmt.Sprintf("%s: %s (result %d)", call, l.errorText(result), result)
	if l.lastError != nil {
		if detail := l.lastError(0); detail != "" {
			text += ": " + detail
		}
	}
	if result == remoteError {
		return fmt.Errorf("%w: %s", backend.ErrPeer, text)
	}
	return errors.New(text)
}

// encryptionConfig is the argument of ncclSetEncryption.
type encryptionConfig struct {
	size           uint64
	magic, version uint32
	mode, padding  int32
	key            *byte
}

func (l *library) encrypt(key string) error {
	if l.setEncryption == nil {
		return fmt.Errorf("a TLS key is set, but %s is version %s, which has no ncclSetEncryption; use 2.32 or later, or remove the key",
			l.file.path(), l.version())
	}
	const magic, preSharedKey = 0xcafebeef, 1
	text := append([]byte(key), 0)
	defer clear(text) // the library keeps its own copy
	var pins runtime.Pinner
	pins.Pin(&text[0])
	defer pins.Unpin()
	config := encryptionConfig{
		size: uint64(unsafe.Sizeof(encryptionConfig{})), magic: magic, version: uint32(l.versionCode()),
		mode: preSharedKey, padding: math.MinInt32, key: &text[0],
	}
	return l.check("ncclSetEncryption", l.setEncryption(&config))
}
