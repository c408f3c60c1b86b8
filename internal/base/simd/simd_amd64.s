//go:build !purego && !race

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

// WIDEN stores 16 byte-sized offsets as positions counted from Z8.
#define WIDEN(offsets, to) \
	VPMOVZXBD offsets, Z2 \
	VPADDD    Z8, Z2, Z2  \
	VMOVDQU32 Z2, to(DI)

// func positionsWide(room *uint32, text string, from int, nibbles *[16]byte) (count int, high bool)
TEXT ·positionsWide(SB), NOSPLIT, $0-49
	MOVQ room+0(FP), DI
	MOVQ text_base+8(FP), SI
	MOVQ text_len+16(FP), R10
	MOVQ from+24(FP), DX
	MOVQ nibbles+32(FP), AX
	LEAQ -64(R10), R8 // where the last whole step starts

	VBROADCASTI32X4 (AX), Z10
	MOVQ            $0x8040201008040201, AX
	VMOVQ           AX, X14
	VSHUFI32X4      $0, Z14, Z14, Z14 // by high nibble, its bit; none past ASCII
	MOVL            $0x0f, AX
	VPBROADCASTB    AX, Z13
	MOVL            $64, AX
	VPBROADCASTD    AX, Z9
	VPBROADCASTD    DX, Z8
	VMOVDQU8        ·offsets(SB), Z12
	VPXORQ          Z11, Z11, Z11     // all bytes, ORed
	KXNORQ          K2, K2, K2        // the bytes of a step that are in the text
	PCALIGN         $32

step:
	CMPQ     DX, R8
	JGT      tail
	VMOVDQU8 (SI)(DX*1), Z0

classify:
	VPORQ         Z0, Z11, Z11
	VPSRLW        $4, Z0, Z1
	VPANDQ        Z13, Z1, Z1
	VPSHUFB       Z0, Z10, Z0
	VPSHUFB       Z1, Z14, Z1
	VPTESTMB      Z0, Z1, K2, K1
	VMOVDQA64     Z12, Z1
	VPCOMPRESSB   Z12, K1, Z1
	KMOVQ         K1, CX
	POPCNTQ       CX, CX
	WIDEN(X1, 0)
	VEXTRACTI32X4 $1, Z1, X3
	WIDEN(X3, 64)
	CMPQ          CX, $32
	JGT           dense

next:
	LEAQ   (DI)(CX*4), DI
	VPADDD Z9, Z8, Z8
	ADDQ   $64, DX
	JMP    step

dense:
	VEXTRACTI32X4 $2, Z1, X3
	WIDEN(X3, 128)
	VEXTRACTI32X4 $3, Z1, X3
	WIDEN(X3, 192)
	JMP           next

tail:
	MOVQ       R10, CX
	SUBQ       DX, CX
	JLE        done
	MOVQ       $-1, AX
	BZHIQ      CX, AX, AX
	KMOVQ      AX, K2
	VMOVDQU8.Z (SI)(DX*1), K2, Z0
	JMP        classify

done:
	SUBQ     room+0(FP), DI
	SHRQ     $2, DI
	MOVQ     DI, count+40(FP)
	VPMOVB2M Z11, K1
	KORTESTQ K1, K1
	SETNE    high+48(FP)
	VZEROUPPER
	RET
