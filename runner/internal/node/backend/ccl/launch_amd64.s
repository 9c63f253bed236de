#include "textflag.h"
#include "go_asm.h"

GLOBL ·runLoopAddress(SB), NOPTR|RODATA, $8
DATA ·runLoopAddress(SB)/8, $runLoop<>(SB)

// runLoop is loop.runInGo as a C function: int runLoop(loop *).
// The frame has three arguments for the callee at 0, and the saved registers from 32.
//
// BX is the loop. R12 is the current pair of buffers, and R13 counts the pairs left.
// R14 is the current step, and R15 counts the steps left.
TEXT runLoop<>(SB), NOSPLIT, $80
	MOVQ BX, 32(SP)
	MOVQ R12, 40(SP)
	MOVQ R13, 48(SP)
	MOVQ R14, 56(SP)
	MOVQ R15, 64(SP)
	MOVQ DI, BX
	MOVQ loop_buffers(BX), R12
	MOVQ (loop_buffers+8)(BX), R13
	XORL AX, AX

nextCollective:
	TESTQ R13, R13
	JZ    done
	MOVQ  loop_steps(BX), R14
	MOVQ  (loop_steps+8)(BX), R15

nextStep:
	TESTQ R15, R15
	JZ    returned

	MOVQ loop_base(BX), SI
	ADDQ step_offset(R14), SI
	MOVQ SI, DI
	ADDQ 0(R12), SI
	ADDQ 8(R12), DI
	MOVQ step_sendArg(R14), CX
	MOVQ SI, step_args(R14)(CX*8)
	MOVQ step_recvArg(R14), CX
	MOVQ DI, step_args(R14)(CX*8)

	MOVQ (step_args+48)(R14), AX
	MOVQ AX, 0(SP)
	MOVQ (step_args+56)(R14), AX
	MOVQ AX, 8(SP)
	MOVQ (step_args+64)(R14), AX
	MOVQ AX, 16(SP)
	MOVQ (step_args+0)(R14), DI
	MOVQ (step_args+8)(R14), SI
	MOVQ (step_args+16)(R14), DX
	MOVQ (step_args+24)(R14), CX
	MOVQ (step_args+32)(R14), R8
	MOVQ (step_args+40)(R14), R9
	MOVQ step_function(R14), R10
	XORL AX, AX
	CALL R10

	TESTL AX, AX
	JNZ   failed
	ADDQ  $step__size, R14
	DECQ  R15
	JMP   nextStep

returned:
	// Only this thread writes the counter, so the increment needs no lock.
	MOVQ loop_returned(BX), CX
	INCQ (CX)
	ADDQ $16, R12
	DECQ R13
	JMP  nextCollective

failed:
	MOVQ R14, loop_failed(BX)

done:
	MOVQ 32(SP), BX
	MOVQ 40(SP), R12
	MOVQ 48(SP), R13
	MOVQ 56(SP), R14
	MOVQ 64(SP), R15
	RET
