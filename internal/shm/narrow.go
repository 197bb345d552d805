//go:build mips || mipsle || (arm && !arm.6)

package shm

const has64BitAtomics = false
