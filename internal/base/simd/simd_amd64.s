//go:build !purego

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

// TAKE moves the lowest bit of AX, as a position, to to(DI). With no bit left it
// writes a meaningless value, which is cheaper than a branch and is overwritten later.
#define TAKE(to) \
	TZCNTQ AX, BX     \
	ADDL   DX, BX     \
	MOVL   BX, to(DI) \
	BLSRQ  AX, AX

// TAKE_BYTE moves the byte of AX that starts at a bit, as positions counted from
// Y8, to DI. The byte is extracted multiplied by 32, the size of an entry of bitsOf.
#define TAKE_BYTE(bit) \
	RORXQ   $((bit+59)%64), AX, BX \
	ANDL    $0x1fe0, BX            \
	VPADDD  (R9)(BX*1), Y8, Y0     \
	VMOVDQU Y0, (DI)               \
	VPADDD  Y9, Y8, Y8             \
	POPCNTL BX, BX                 \
	LEAQ    (DI)(BX*4), DI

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
	MOVQ           $8, AX
	VMOVQ          AX, X9
	VPBROADCASTD   X9, Y9
	LEAQ           ·bitsOf(SB), R9
	VPXOR          Y12, Y12, Y12
	VPXOR          Y11, Y11, Y11     // all bytes, ORed

	PCALIGN $32
step:
	CMPQ DX, R8
	JGT  tail
	MEMBERS(DX)

extract:
	POPCNTQ AX, CX
	CMPQ    CX, $2
	JGT     dense
	TAKE(0)
	TAKE(4)
	LEAQ    (DI)(CX*4), DI
	ADDQ    $64, DX
	JMP     step

dense:
	VMOVD        DX, X8
	VPBROADCASTD X8, Y8
	TAKE_BYTE(0)
	TAKE_BYTE(8)
	TAKE_BYTE(16)
	TAKE_BYTE(24)
	TAKE_BYTE(32)
	TAKE_BYTE(40)
	TAKE_BYTE(48)
	TAKE_BYTE(56)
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

// func nearMatchVector(text, part string) int
TEXT ·nearMatchVector(SB), NOSPLIT, $0-40
	MOVQ         text_base+0(FP), SI
	MOVQ         text_len+8(FP), R8
	MOVQ         part_base+16(FP), AX
	MOVQ         part_len+24(FP), DI
	DECQ         DI
	MOVQ         DI, R9
	SHRQ         $1, R9
	VPBROADCASTB (AX), Y2
	VPBROADCASTB (AX)(R9*1), Y3
	VPBROADCASTB (AX)(DI*1), Y4
	SUBQ         DI, R8
	SUBQ         $32, R8 // where the last step starts
	ADDQ         SI, R9
	ADDQ         SI, DI
	XORQ         DX, DX

	PCALIGN $32
step:
	VPCMPEQB  (SI)(DX*1), Y2, Y0
	VPCMPEQB  (R9)(DX*1), Y3, Y1
	VPCMPEQB  (DI)(DX*1), Y4, Y5
	VPAND     Y0, Y1, Y0
	VPAND     Y0, Y5, Y0
	VPMOVMSKB Y0, AX
	TESTL     AX, AX
	JNZ       found
	ADDQ      $32, DX
	CMPQ      DX, R8
	JLE       step

	// The last step overlaps the one before.
	SUBQ R8, DX
	CMPQ DX, $32
	MOVQ R8, DX
	JNE  step
	MOVQ $-1, ret+32(FP)
	VZEROUPPER
	RET

found:
	TZCNTL AX, AX
	ADDQ   DX, AX
	MOVQ   AX, ret+32(FP)
	VZEROUPPER
	RET
