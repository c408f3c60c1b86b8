//go:build !purego && !race

#include "go_asm.h"
#include "textflag.h"

// func loadVector(batch *probeBatch, texts []string, slots []uint32) (failed int)
TEXT ·loadVector(SB), NOSPLIT, $0-64
	MOVQ    batch+0(FP), DI
	MOVQ    texts_base+8(FP), SI
	MOVQ    slots_base+32(FP), R8
	MOVQ    slots_len+40(FP), R9
	DECL    R9
	LEAQ    ·masks(SB), R10
	MOVQ    $const_mixFactor, R11
	MOVQ    texts_len+16(FP), R12
	XORL    R13, R13              // the index of the text
	XORL    R15, R15              // how many have failed
	PCALIGN $32

text:
	// Sixteen bytes are read, so they must be within the text's page of memory.
	MOVQ  (SI), AX
	MOVQ  8(SI), CX
	LEAQ  -1(CX), BX
	CMPQ  BX, $const_inline
	JCC   failed
	LEAL  16(AX), DX
	TESTL $0xff0, DX
	JZ    failed

	SHLL $4, BX
	MOVQ (AX), DX
	MOVQ 8(AX), AX
	ANDQ 16(R10)(BX*1), DX
	ANDQ 24(R10)(BX*1), AX
	SHLQ $56, CX
	ORQ  CX, AX
	MOVQ DX, probe_low(DI)
	MOVQ AX, probe_high(DI)

	XORQ       ·lowSeed(SB), DX
	XORQ       ·highSeed(SB), AX
	MULXQ      AX, AX, DX
	XORQ       AX, DX
	MULXQ      R11, AX, DX
	XORQ       AX, DX
	MOVQ       DX, probe_hash(DI)
	ANDL       R9, DX
	PREFETCHT0 (R8)(DX*4)

next:
	ADDQ $16, SI
	ADDQ $probe__size, DI
	INCQ R13
	CMPQ R13, R12
	JNE  text
	MOVQ R15, failed+56(FP)
	RET

failed:
	MOVQ batch+0(FP), AX
	MOVB R13, probeBatch_failed(AX)(R15*1)
	INCQ R15
	JMP  next

// func tryVector(batch *probeBatch, ids, slots []uint32, entries []entry) (failed int)
TEXT ·tryVector(SB), NOSPLIT, $0-88
	MOVQ         batch+0(FP), SI
	LEAQ         probeBatch_failed(SI), R12
	MOVQ         ids_base+8(FP), DI
	MOVQ         ids_len+16(FP), R13
	MOVQ         slots_base+32(FP), R8
	MOVQ         slots_len+40(FP), R9
	DECL         R9
	VMOVD        R9, X9
	VPBROADCASTD X9, X9
	VPCMPEQD     X8, X8, X8
	MOVQ         entries_base+56(FP), R10
	MOVQ         entries_len+64(FP), R11
	DECL         R11
	VMOVD        R11, X11
	XORL         CX, CX
	XORL         DX, DX
	XORL         BX, BX
	PCALIGN      $32

probe:
	// A slot with the probe's tag gives an id, which is less than what the others give. If there
	// is none, the last entry stands in, and the comparison decides.
	MOVL         probe_hash(SI), AX
	ANDL         R9, AX
	VPBROADCASTD (probe_hash+4)(SI), X0
	VPANDN       X0, X9, X0
	VPXOR        (R8)(AX*4), X0, X0
	VPADDD       X8, X0, X0
	VPSHUFD      $0x4e, X0, X1
	VPMINUD      X1, X0, X0
	VPSHUFD      $0xb1, X0, X1
	VPMINUD      X1, X0, X0
	VPMINUD      X11, X0, X0
	VMOVD        X0, AX
	MOVL         AX, (DI)(CX*4)

	SHLQ    $4, AX
	VMOVDQU (SI), X0
	VPXOR   (R10)(AX*1), X0, X0
	VPTEST  X0, X0
	SETNE   BX
	MOVB    CX, (R12)(DX*1)
	ADDL    BX, DX

	ADDQ $probe__size, SI
	INCQ CX
	CMPQ CX, R13
	JNE  probe
	MOVQ DX, failed+80(FP)
	RET
