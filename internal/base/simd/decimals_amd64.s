//go:build !purego && !race

#include "textflag.h"

// SPLAT fills a register with copies of four bytes.
#define SPLAT(bytes, to) \
	MOVL         $bytes, AX \
	VMOVD        AX, to     \
	VPBROADCASTD to, to

// func parseDecimalsVector(texts []string, digits *int64, scales *uint8, others *uint32, forms *[16][32][2]decimalForm) int
TEXT ·parseDecimalsVector(SB), NOSPLIT, $0-64
	MOVQ texts_base+0(FP), SI
	MOVQ texts_len+8(FP), R8
	MOVQ digits+24(FP), R9
	MOVQ scales+32(FP), R10
	MOVQ others+40(FP), DI
	MOVQ forms+48(FP), R11
	SUBQ $2048, R11 // lengths count from 1
	SPLAT(0x2e2e2e2e, X8)  // points
	SPLAT(0x30303030, X9)  // zeros
	SPLAT(0x76767676, X10) // sets the high bit of what is over 9
	SPLAT(0x010a010a, X11)
	SPLAT(0x00010064, X12)
	SPLAT(0x00012710, X13)
	XORL DX, DX

	PCALIGN $32
next:
	// Sixteen bytes are read, so they must be within the text's page of memory.
	MOVQ (SI), AX
	MOVQ 8(SI), CX
	ADDQ $16, SI
	LEAQ -1(CX), BX
	CMPQ BX, $15
	JHI  other
	LEAL 16(AX), BX
	TESTL $0xff0, BX
	JZ   other

	VMOVDQU   (AX), X0
	XORL      R13, R13
	CMPB      (AX), $'-'
	SETEQ     R13
	VPCMPEQB  X0, X8, X1
	VPMOVMSKB X1, BX
	BTSL      CX, BX
	TZCNTL    BX, BX           // the first point, or the end
	VPSUBB    X9, X0, X0
	VPADDUSB  X10, X0, X1
	VPMOVMSKB X1, AX
	BZHIL     CX, AX, AX       // the bytes that are not digits

	SHLL $6, CX
	LEAL (CX)(BX*2), CX
	ADDL R13, CX
	SHLL $5, CX
	CMPL AX, 24(R11)(CX*1)
	JNE  other

	VPSHUFB    (R11)(CX*1), X0, X0
	VPMADDUBSW X11, X0, X0
	VPMADDWD   X12, X0, X0
	VPACKUSDW  X0, X0, X0
	VPMADDWD   X13, X0, X0
	VMOVQ      X0, BX
	MOVL       BX, AX
	SHRQ       $32, BX
	IMUL3Q     $100000000, AX, AX
	ADDQ       BX, AX
	CMPQ       AX, 16(R11)(CX*1)
	JCS        other

	MOVQ    AX, BX
	NEGQ    BX
	TESTL   R13, R13
	CMOVQNE BX, AX
	MOVBLZX 28(R11)(CX*1), BX

store:
	MOVQ AX, (R9)(DX*8)
	MOVB BX, (R10)(DX*1)
	INCQ DX
	CMPQ DX, R8
	JNE  next
	SUBQ others+40(FP), DI
	SHRQ $2, DI
	MOVQ DI, ret+56(FP)
	RET

other:
	MOVL DX, (DI)
	ADDQ $4, DI
	XORL AX, AX
	XORL BX, BX
	JMP  store
