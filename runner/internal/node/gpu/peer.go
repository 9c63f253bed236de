package gpu

import (
	"cmp"
	"errors"
	"fmt"

	"muster/runner/internal/node/dl"
)

// ErrNoPeerAccess says that one GPU cannot copy to another directly.
var ErrNoPeerAccess = errors.New("no direct access")

// A Peer is another GPU of the node, which a stream copies to and from.
type Peer struct {
	stream *Stream
	// own and other are the two devices' handles.
	own, other int32
	// ownName and otherName are the devices as a copy takes them: contexts in CUDA, and handles in HIP.
	ownName, otherName uintptr
	copy               func(to, toDevice, from, fromDevice, bytes, stream uintptr) int32
}

// Peer gives the stream's GPU, whose ordinal is own, access to another. The error wraps
// [ErrNoPeerAccess] if the GPUs are not connected so, or if the other admits no second process.
func (s *Stream) Peer(own, other int) (*Peer, error) {
	const unavailable, alreadyEnabled = 46, 704
	p := &Peer{stream: s}
	var canAccess func(can *int32, device, peer int32) int32
	var enable func(peer uintptr, flags uint32) int32
	dl.Bind(&canAccess, s.Library.Required(s.Vendor.Pick("hipDeviceCanAccessPeer", "cuDeviceCanAccessPeer")))
	dl.Bind(&enable, s.Library.Required(s.Vendor.Pick("hipDeviceEnablePeerAccess", "cuCtxEnablePeerAccess")))
	dl.Bind(&p.copy, s.Library.Required(s.Vendor.Pick("hipMemcpyPeerAsync", "cuMemcpyPeerAsync")))
	if err := s.Library.Complete(); err != nil {
		return nil, err
	}

	var can int32
	if err := s.Check("finding the GPUs", cmp.Or(s.get(&p.own, int32(own)), s.get(&p.other, int32(other)))); err != nil {
		return nil, err
	}
	if err := s.Check("asking for access to another GPU", canAccess(&can, p.own, p.other)); err != nil {
		return nil, err
	}
	if can == 0 {
		return nil, ErrNoPeerAccess
	}
	code := p.findNames()
	if code == unavailable {
		return nil, fmt.Errorf("%w, since the GPUs' compute mode admits only one process", ErrNoPeerAccess)
	}
	if code == success {
		code = enable(p.otherName, 0)
	}
	if code == alreadyEnabled {
		return p, nil
	}
	return p, s.Check("enabling access to another GPU", code)
}

func (p *Peer) findNames() int32 {
	if p.stream.Vendor == AMD {
		p.ownName = uintptr(p.own)
		p.otherName = uintptr(p.other)
		return success
	}
	var retain func(context *uintptr, device int32) int32
	dl.Bind(&retain, p.stream.Library.Required("cuDevicePrimaryCtxRetain"))
	return cmp.Or(retain(&p.ownName, p.own), retain(&p.otherName, p.other))
}

// onOther makes the other GPU current for the time of a call.
func (p *Peer) onOther(call func() error) error {
	if err := p.stream.Check("selecting another GPU", p.stream.makeCurrent(p.other)); err != nil {
		return err
	}
	err := call()
	return errors.Join(err, p.stream.Check("selecting the GPU", p.stream.makeCurrent(p.own)))
}

// Allocate returns the address of new memory on the other GPU.
func (p *Peer) Allocate(bytes int64) (address uintptr, err error) {
	err = p.onOther(func() (err error) {
		address, err = p.stream.Allocate(bytes)
		return err
	})
	return address, err
}

// Free releases memory from Allocate.
func (p *Peer) Free(address uintptr) error {
	return p.onOther(func() error { return p.stream.Free(address) })
}

// Send starts a copy to the other GPU.
func (p *Peer) Send(to, from uintptr, bytes int64) error {
	return p.stream.Check("copying to another GPU", p.copy(to, p.otherName, from, p.ownName, uintptr(bytes), p.stream.Handle))
}

// Fetch starts a copy from the other GPU.
func (p *Peer) Fetch(to, from uintptr, bytes int64) error {
	return p.stream.Check("copying from another GPU", p.copy(to, p.ownName, from, p.otherName, uintptr(bytes), p.stream.Handle))
}
