package netplugin

import (
	"fmt"
	"unsafe"

	"muster/runner/internal/node/dl"
	"muster/schemas"
)

// debugBuild is the only build of RCCL that exports its transports and the inspection API.
const debugBuild = "a debug build of RCCL with its tests (./install.sh --debug -t)"

// An UnreachableError says why muster cannot safely call a transport in a library that may well be sound.
type UnreachableError struct{ reason string }

func (e *UnreachableError) Error() string { return e.reason }

func unreachable(format string, args ...any) error {
	return &UnreachableError{fmt.Sprintf(format, args...)}
}

// builtinTable returns the symbol of a transport's table, and the name that the table must hold.
func builtinTable(transport schemas.BuiltinTransport) (symbol, name string) {
	if transport == schemas.BuiltinIBCast {
		return "netIbCast", "IB-CAST"
	}
	return "ncclNetIb", "IB"
}

// tableBytes is the size of a version's table. Version 11 added setNetAttr behind finalize, which muster never calls.
func tableBytes(version int) uint64 {
	slots := uint64(lastFunction(version)) + 1
	if version >= 11 {
		slots++
	}
	return 8 * slots
}

// LoadBuiltin opens RCCL or NCCL, and offers one of its own transports as a plugin. It calls nothing in the library.
// A version other than 0 must be the library's. The error is an [UnreachableError] if the file is the right one, but
// does not show where the table is or which version it has.
func LoadBuiltin(path string, transport schemas.BuiltinTransport, version int) (*Plugin, error) {
	library, err := open(path)
	if err != nil {
		return nil, err
	}
	path = library.Path()
	symbol, name := builtinTable(transport)
	// Every build exports this function, so its address tells where the loader has put the file.
	const anchorName = "ncclGetVersion"
	wanted := []string{anchorName, symbol}
	for _, f := range ledgerFunctions() {
		wanted = append(wanted, f.String())
	}
	file, err := readLibraryFile(path, wanted...)
	if err != nil {
		return nil, fmt.Errorf("cannot read the symbols of %s: %w", path, err)
	}
	anchor, isLibrary := file.symbols[anchorName]
	anchorAddress := library.Variable(anchorName)
	if !isLibrary || anchorAddress == nil {
		return nil, fmt.Errorf("%s does not define %s; with plugin.builtin, plugin.path must name librccl or libnccl", path, anchorName)
	}
	addressOf := func(name string) unsafe.Pointer {
		found, exists := file.symbols[name]
		if !exists {
			return nil
		}
		return unsafe.Add(anchorAddress, int64(found.Value)-int64(anchor.Value))
	}

	err = file.confirmTable(path, symbol)
	if err != nil {
		return nil, err
	}
	if version != 0 && version != file.interfaceVersion {
		return nil, fmt.Errorf("plugin.version is %d, but the transports in %s have version %d; remove that key", version, path, file.interfaceVersion)
	}
	p := &Plugin{Version: file.interfaceVersion, exported: addressOf(symbol)}
	err = p.confirmContent(path, symbol, name)
	if err != nil {
		return nil, err
	}
	p.readTable()
	// The inspection API takes any comm for one of IB-CAST's, so it must not be given those of plain IB.
	if transport == schemas.BuiltinIBCast {
		for _, f := range ledgerFunctions() {
			p.table[f] = uintptr(addressOf(f.String()))
		}
	}
	return p, nil
}

// confirmTable requires the file to have the table, to tell its version, and to give it the size of that version.
func (f *libraryFile) confirmTable(path, symbol string) error {
	table, exists := f.symbols[symbol]
	version := f.interfaceVersion
	switch {
	case !exists && f.stripped:
		return unreachable("%s is stripped and does not export %s; use a build that still has its symbol table, or %s", path, symbol, debugBuild)
	case !exists:
		return unreachable("%s has no symbol %s; it was built without that transport, or its local symbols were removed", path, symbol)
	case version == 0:
		return unreachable("cannot confirm the version of %s: %s names no %sN", symbol, path, tablePrefix)
	case version < oldestVersion || version > newestVersion:
		return unreachable("%s in %s has version %d of the interface, and muster drives %d to %d", symbol, path, version, oldestVersion, newestVersion)
	case table.Size != tableBytes(version):
		return unreachable("cannot confirm the version of %s: %s uses version %d, whose table has %d bytes, but this one has %d",
			symbol, path, version, tableBytes(version), table.Size)
	}
	return nil
}

// confirmContent requires the memory at a table's address to hold the transport's name and the library's own functions.
// It would not if the file had been replaced since it was loaded, or if another library had taken the symbols over.
func (p *Plugin) confirmContent(path, symbol, name string) error {
	if fileAt(uintptr(p.exported)) != path {
		return unreachable("cannot confirm %s: it lies outside %s as that was loaded", symbol, path)
	}
	slots := unsafe.Slice((*uintptr)(p.exported), lastFunction(p.Version)+1)
	found, _ := cString(uint64(slots[0]))
	if found != name {
		return unreachable("cannot confirm %s in %s: it has the name %q, not %q", symbol, path, found, name)
	}
	for f := fnInit; int(f) < len(slots); f++ {
		if slots[f] != 0 && fileAt(slots[f]) != path {
			return unreachable("cannot confirm %s: its function `%v` lies outside %s; is another build or a plugin loaded too?", symbol, f, path)
		}
	}
	return nil
}

// fileAt returns the loaded file that an address belongs to, if any.
func fileAt(address uintptr) string { return dl.Symbol{Address: address}.File() }
