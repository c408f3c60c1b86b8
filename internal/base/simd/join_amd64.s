//go:build !purego && !race

#include "go_asm.h"
#include "textflag.h"

// LABEL writes the label of the piece at BX.
#define LABEL \
	VMOVDQU piece_head(BX), Y0 \
	VMOVDQU Y0, (DI)           \
	ADDQ    (piece_label+8)(BX), DI

// func joinVector(room []byte, pieces []piece, rows []uint32) (size, done int)
TEXT ·joinVector(SB), NOSPLIT, $0-88
	MOVQ   room_base+0(FP), DI
	MOVQ   room_len+8(FP), R8
	LEAQ   -96(DI)(R8*1), R8 // past this, two labels and a short text's excess might not fit
	MOVQ   pieces_base+24(FP), R9
	MOVQ   pieces_len+32(FP), R10
	IMUL3Q $piece__size, R10, R10
	LEAQ   -piece__size(R9)(R10*1), R10 // the suffix
	MOVQ   rows_base+48(FP), R11
	XORL   DX, DX
	MOVQ   DI, R13                      // the end of the last whole row
	CMPQ   room_len+8(FP), $96
	JLT    done

row:
	MOVL (R11)(DX*4), R12
	SHLQ $4, R12
	MOVQ R9, BX

column:
	MOVQ    piece_texts(BX), AX
	MOVQ    (AX)(R12*1), SI
	MOVQ    8(AX)(R12*1), CX
	LEAQ    (DI)(CX*1), AX
	CMPQ    AX, R8
	JHI     done
	LABEL
	CMPQ    CX, $32
	JHI     long
	TESTL   CX, CX
	CMOVQEQ BX, SI // an empty text may have no address

	// 32 bytes are read, so they must be within the text's page of memory.
	LEAL    32(SI), AX
	TESTL   $0xfe0, AX
	JZ      bytes
	VMOVDQU (SI), Y0
	VMOVDQU Y0, (DI)

next:
	ADDQ CX, DI
	ADDQ $piece__size, BX
	CMPQ BX, R10
	JNE  column

	LABEL
	MOVQ DI, R13
	INCQ DX
	CMPQ DX, rows_len+56(FP)
	JNE  row

done:
	SUBQ room_base+0(FP), R13
	MOVQ R13, size+72(FP)
	MOVQ DX, done+80(FP)
	VZEROUPPER
	RET

	// The last step overlaps the one before.
long:
	VMOVDQU (SI), Y0
	VMOVDQU Y0, (DI)
	ADDQ    $32, SI
	ADDQ    $32, DI
	SUBQ    $32, CX
	CMPQ    CX, $32
	JHI     long
	VMOVDQU -32(SI)(CX*1), Y0
	VMOVDQU Y0, -32(DI)(CX*1)
	JMP     next

bytes:
	MOVQ CX, R15

byte:
	DECQ    R15
	JS      next
	MOVBLZX (SI)(R15*1), AX
	MOVB    AX, (DI)(R15*1)
	JMP     byte
