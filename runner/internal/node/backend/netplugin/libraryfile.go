package netplugin

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// maxSectionBytes is the largest section that is read. Those of NCCL 2.32 have less than 1 MiB each.
const maxSectionBytes = 512 << 20

// A libraryFile is what the file of RCCL or NCCL tells about the transports inside it.
type libraryFile struct {
	// symbols has those of the wanted symbols that the file defines, exported or not.
	symbols map[string]elf.Symbol
	// stripped says that the file has only its exported symbols.
	stripped bool
	// interfaceVersion is that of the library's own tables, or 0 if the file does not tell.
	interfaceVersion int
}

func readLibraryFile(path string, wanted ...string) (*libraryFile, error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for _, section := range file.Sections {
		isRead := slices.Contains([]elf.SectionType{elf.SHT_SYMTAB, elf.SHT_DYNSYM, elf.SHT_STRTAB}, section.Type)
		if (isRead || section.Name == ".rodata") && section.Size > maxSectionBytes {
			return nil, fmt.Errorf("its section %q has more than %d MiB", section.Name, maxSectionBytes>>20)
		}
	}

	exported, err := file.DynamicSymbols()
	if err != nil {
		return nil, err
	}
	all, err := file.Symbols()
	library := &libraryFile{symbols: map[string]elf.Symbol{}, stripped: errors.Is(err, elf.ErrNoSymbols)}
	if err != nil && !library.stripped {
		return nil, err
	}
	for _, symbol := range append(all, exported...) {
		if symbol.Section != elf.SHN_UNDEF && slices.Contains(wanted, symbol.Name) {
			library.symbols[symbol.Name] = symbol
		}
	}

	section := file.Section(".rodata")
	if section == nil {
		return library, nil
	}
	constants, err := section.Data()
	if err != nil {
		return nil, err
	}
	library.interfaceVersion = newestVersionNamed(constants)
	return library, nil
}

// newestVersionNamed finds the newest table that a library looks for in a plugin, among the library's C strings.
// The library converts older tables to that version, and its own transports have it too. The number of a release
// would only suggest the version, since a vendor's branch can take the interface over at another time.
func newestVersionNamed(constants []byte) (newest int) {
	const maxDigits = 3
	for _, rest := range bytes.Split(constants, []byte(tablePrefix))[1:] {
		digits, _, terminated := bytes.Cut(rest[:min(len(rest), maxDigits+1)], []byte{0})
		version, err := strconv.Atoi(string(digits))
		if terminated && err == nil {
			newest = max(newest, version)
		}
	}
	return newest
}
