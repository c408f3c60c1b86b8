#include "textflag.h"

// CLASSIFY sets a bit in mask for each of the 32 bytes in Y0 that is not in the
// set: the entries for its two nibbles, from Y10 and Y14, have no bit in common.
#define CLASSIFY(mask) \
	VPOR      Y0, Y11, Y11 \
	VPSRLW    $4, Y0, Y1   \
	VPAND     Y13, Y1, Y1  \
	VPSHUFB   Y0, Y10, Y0  \
	VPSHUFB   Y1, Y14, Y1  \
	VPAND     Y0, Y1, Y0   \
	VPCMPEQB  Y12, Y0, Y0  \
	VPMOVMSKB Y0, mask

// MEMBERS leaves in AX the mask of the members among the 64 bytes at text[at].
#define MEMBERS(at) \
	VMOVDQU (SI)(at*1), Y0   \
	CLASSIFY(AX)             \
	VMOVDQU 32(SI)(at*1), Y0 \
	CLASSIFY(BX)             \
	SHLQ    $32, BX          \
	ORQ     BX, AX           \
	NOTQ    AX

// TAKE moves the lowest bit of AX, as a position, to to(R9). With no bit left it
// writes rubbish, which is cheaper than a branch and is overwritten later.
#define TAKE(to) \
	TZCNTQ AX, BX     \
	ADDL   DX, BX     \
	MOVL   BX, to(R9) \
	BLSRQ  AX, AX

#define TAKE4 \
	TAKE(0)  \
	TAKE(4)  \
	TAKE(8)  \
	TAKE(12) \
	ADDQ $16, R9

// func positionsVector(room *uint32, text string, from int, nibbles *[16]byte) (count int, high bool)
TEXT ·positionsVector(SB), NOSPLIT, $0-49
	MOVQ room+0(FP), DI
	MOVQ text_base+8(FP), SI
	MOVQ text_len+16(FP), R10
	MOVQ from+24(FP), DX
	MOVQ nibbles+32(FP), AX
	LEAQ -64(R10), R8             // where the last whole step starts

	VBROADCASTI128 (AX), Y10
	MOVQ           $0x8040201008040201, AX
	VMOVQ          AX, X14
	VINSERTI128    $1, X14, Y14, Y14 // by high nibble, its bit; none past ASCII
	MOVQ           $0x0f, AX
	VMOVQ          AX, X13
	VPBROADCASTB   X13, Y13
	VPXOR          Y12, Y12, Y12
	VPXOR          Y11, Y11, Y11     // all bytes, ORed

	PCALIGN $32
step:
	CMPQ DX, R8
	JGT  tail
	MEMBERS(DX)

extract:
	POPCNTQ AX, CX
	MOVQ    DI, R9
	LEAQ    (DI)(CX*4), DI
	TAKE4
	CMPQ    CX, $4
	JLE     next
	TAKE4

more:
	TAKE4
	TESTQ AX, AX
	JNZ   more

next:
	ADDQ $64, DX
	JMP  step

	// The last step overlaps the one before, and drops the bits already seen.
tail:
	CMPQ  DX, R10
	JGE   done
	MEMBERS(R8)
	MOVQ  DX, CX
	SUBQ  R8, CX
	SHRXQ CX, AX, AX
	JMP   extract

done:
	SUBQ      room+0(FP), DI
	SHRQ      $2, DI
	MOVQ      DI, count+40(FP)
	VPMOVMSKB Y11, AX
	TESTL     AX, AX
	SETNE     high+48(FP)
	VZEROUPPER
	RET

// func pairVector(text string, a, b byte, gap int) int
TEXT ·pairVector(SB), NOSPLIT, $0-40
	MOVQ         text_base+0(FP), SI
	MOVQ         text_len+8(FP), R8
	MOVBLZX      a+16(FP), AX
	MOVBLZX      b+17(FP), BX
	MOVQ         gap+24(FP), DI
	VMOVQ        AX, X2
	VMOVQ        BX, X3
	VPBROADCASTB X2, Y2
	VPBROADCASTB X3, Y3
	SUBQ         DI, R8
	SUBQ         $32, R8 // where the last step starts
	ADDQ         SI, DI
	XORQ         DX, DX

	PCALIGN $32
step:
	VPCMPEQB  (SI)(DX*1), Y2, Y0
	VPCMPEQB  (DI)(DX*1), Y3, Y1
	VPAND     Y0, Y1, Y0
	VPMOVMSKB Y0, AX
	TESTL     AX, AX
	JNZ       found
	CMPQ      DX, R8
	JEQ       missing
	ADDQ      $32, DX
	CMPQ      DX, R8
	CMOVQGT   R8, DX
	JMP       step

found:
	TZCNTL AX, AX
	ADDQ   DX, AX
	MOVQ   AX, ret+32(FP)
	VZEROUPPER
	RET

missing:
	MOVQ $-1, ret+32(FP)
	VZEROUPPER
	RET
