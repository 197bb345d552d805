package main

import (
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// pipeInfo is FILE_PIPE_LOCAL_INFORMATION.
type pipeInfo struct {
	_     [8]uint32
	state uint32
	_     uint32
}

// awaitClosedOutput blocks until nothing reads standard output any more, and
// returns false if that is no pipe. Windows has no event for it.
func awaitClosedOutput() bool {
	const pipeLocalInformation, closingState = 24, 4
	for ; ; time.Sleep(250 * time.Millisecond) {
		var info pipeInfo
		var status windows.IO_STATUS_BLOCK
		err := windows.NtQueryInformationFile(windows.Stdout, &status, (*byte)(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)), pipeLocalInformation)
		if err != nil || info.state == closingState {
			return err == nil
		}
	}
}
