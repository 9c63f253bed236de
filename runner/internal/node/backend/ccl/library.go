package ccl

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"unsafe"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/dl"
	"muster/runner/internal/node/gpu"
	"muster/schemas"
)

// uniqueID is passed by value, which purego can do only for a struct.
type uniqueID struct{ bytes [128]byte }

// library is the interface that RCCL and NCCL share.
type library struct {
	file *dl.Library

	getVersion         func(code *int32) int32
	getUniqueID        func(id *uniqueID) int32
	commInitRank       func(comm *uintptr, ranks int32, id uniqueID, rank int32) int32
	commSplit          func(comm uintptr, color, key int32, group *uintptr, config uintptr) int32          // may be nil
	commInitRankConfig func(comm *uintptr, ranks int32, id uniqueID, rank int32, config *commConfig) int32 // may be nil
	memAlloc           func(address *uintptr, bytes uintptr) int32                                         // may be nil
	memFree            func(address uintptr) int32                                                         // may be nil
	resetDebug         func()                                                                              // may be nil
	commDestroy        func(comm uintptr) int32
	errorText          func(result int32) string
	lastError          func(comm uintptr) string            // may be nil
	setEncryption      func(config *encryptionConfig) int32 // may be nil

	asyncError, groupStart, groupEnd, send, recv           dl.Symbol
	allReduce, allGather, reduceScatter, broadcast, reduce dl.Symbol
	// Where one of these is missing, grouped sends and receives do its work.
	gather, scatter, allToAll, allToAllV dl.Symbol
}

func bindLibrary(file *dl.Library) (*library, error) {
	l := &library{
		file:       file,
		asyncError: file.Required("ncclCommGetAsyncError"),
		groupStart: file.Required("ncclGroupStart"), groupEnd: file.Required("ncclGroupEnd"),
		send: file.Required("ncclSend"), recv: file.Required("ncclRecv"),
		allReduce: file.Required("ncclAllReduce"), allGather: file.Required("ncclAllGather"),
		reduceScatter: file.Required("ncclReduceScatter"),
		broadcast:     file.Required("ncclBroadcast"), reduce: file.Required("ncclReduce"),
		gather: file.Optional("ncclGather"), scatter: file.Optional("ncclScatter"),
		allToAll:  file.Optional("ncclAlltoAll", "ncclAllToAll"),
		allToAllV: file.Optional("ncclAlltoAllv", "ncclAllToAllv"),
	}
	dl.Bind(&l.getVersion, file.Required("ncclGetVersion"))
	dl.Bind(&l.getUniqueID, file.Required("ncclGetUniqueId"))
	dl.Bind(&l.commInitRank, file.Required("ncclCommInitRank"))
	dl.Bind(&l.commDestroy, file.Required("ncclCommDestroy"))
	dl.Bind(&l.errorText, file.Required("ncclGetErrorString"))
	dl.Bind(&l.commSplit, file.Optional("ncclCommSplit"))
	dl.Bind(&l.commInitRankConfig, file.Optional("ncclCommInitRankConfig"))
	dl.Bind(&l.memAlloc, file.Optional("ncclMemAlloc"))
	dl.Bind(&l.memFree, file.Optional("ncclMemFree"))
	dl.Bind(&l.resetDebug, file.Optional("ncclResetDebugInit", "ncclResetDebugInitInternal"))
	dl.Bind(&l.lastError, file.Optional("ncclGetLastError"))
	dl.Bind(&l.setEncryption, file.Optional("ncclSetEncryption"))
	return l, file.Complete()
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

// Allocate implements [allocator].
func (l *library) Allocate(bytes int64) (address uintptr, err error) {
	result := l.memAlloc(&address, uintptr(bytes))
	return address, l.check(fmt.Sprintf("ncclMemAlloc of %v", schemas.Size(bytes)), result)
}

// Free implements [allocator].
func (l *library) Free(address uintptr) error { return l.check("ncclMemFree", l.memFree(address)) }

// configMagic follows the size in each of the library's configuration structures.
const configMagic = 0xcafebeef

// commConfig is ncclConfig_t of version 2.28. Later versions take their defaults for the fields that it lacks.
type commConfig struct {
	size                                            uint64
	magic, version                                  uint32
	blocking, cgaClusterSize, minCTAs, maxCTAs      int32
	_                                               uintptr // netName
	splitShare, trafficClass                        int32
	_                                               uintptr // commName
	collnetEnable, ctaPolicy, shrinkShare, nvlsCTAs int32
	channelsPerNetPeer, nvlinkCentricSched          int32
}

// initRank creates a communicator as nccl-tests does, which from 2.28 on asks for NVLink-centric scheduling.
func (l *library) initRank(comm *uintptr, ranks int, id uniqueID, rank int, vendor gpu.Vendor) int32 {
	const version, unset = 22800, math.MinInt32
	if vendor != gpu.NVIDIA || l.commInitRankConfig == nil || l.versionCode() < version {
		return l.commInitRank(comm, int32(ranks), id, int32(rank))
	}
	return l.commInitRankConfig(comm, int32(ranks), id, int32(rank), &commConfig{
		size: uint64(unsafe.Sizeof(commConfig{})), magic: configMagic, version: version,
		blocking: unset, cgaClusterSize: unset, minCTAs: unset, maxCTAs: unset, splitShare: unset, trafficClass: unset,
		collnetEnable: unset, ctaPolicy: unset, shrinkShare: unset, nvlsCTAs: unset, channelsPerNetPeer: unset,
		nvlinkCentricSched: 1,
	})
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
			l.file.Path(), l.version())
	}
	const preSharedKey = 1
	text := append([]byte(key), 0)
	defer clear(text) // the library keeps its own copy
	var pins runtime.Pinner
	pins.Pin(&text[0])
	defer pins.Unpin()
	config := encryptionConfig{
		size: uint64(unsafe.Sizeof(encryptionConfig{})), magic: configMagic, version: uint32(l.versionCode()),
		mode: preSharedKey, padding: math.MinInt32, key: &text[0],
	}
	return l.check("ncclSetEncryption", l.setEncryption(&config))
}
