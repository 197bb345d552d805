//go:build arm.6 && !arm.7

#include "textflag.h"

// func loadExclusive(word *uint64) uint64
TEXT ·loadExclusive(SB), NOSPLIT, $0-12
	MOVW   word+0(FP), R0
	LDREXD (R0), R2 // into R2 and R3
	MOVW   R2, ret_lo+4(FP)
	MOVW   R3, ret_hi+8(FP)
	RET

// func swapExclusive(word *uint64, old, next uint64) bool
TEXT ·swapExclusive(SB), NOSPLIT, $0-21
	MOVW word+0(FP), R0
	MOVW old_lo+4(FP), R6
	MOVW old_hi+8(FP), R7
	MOVW next_lo+12(FP), R4
	MOVW next_hi+16(FP), R5
	MOVW $0, R8

again:
	LDREXD (R0), R2
	CMP    R2, R6
	CMP.EQ R3, R7
	BNE    done
	STREXD R4, (R0), R1 // from R4 and R5; R1 is zero if nobody came between
	CMP    $0, R1
	BNE    again
	MOVW   $1, R8

done:
	MOVB R8, ret+20(FP)
	RET
