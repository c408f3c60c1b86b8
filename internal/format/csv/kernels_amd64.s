//go:build !purego && !race

#include "go_asm.h"
#include "textflag.h"

// func gatherVector(index *cellIndex, column, plainEnds uint32, quote byte, cells *string, rows []uint32, others *uint32) int
TEXT ·gatherVector(SB), NOSPLIT, $0-72
	// Assembly is never preempted, so barriers cannot be switched on before it returns.
	MOVQ $-1, ret+64(FP)
	CMPL runtime·writeBarrier(SB), $0
	JNE  return

	MOVQ    index+0(FP), AX
	MOVQ    cellIndex_text(AX), R8
	MOVQ    cellIndex_firsts(AX), R9
	MOVQ    cellIndex_ends(AX), R10
	MOVL    plainEnds+12(FP), R13
	MOVL    column+8(FP), AX
	LEAQ    (R10)(AX*4), R10
	MOVBLZX quote+16(FP), R15
	MOVQ    cells+24(FP), DI
	MOVQ    rows_base+32(FP), SI
	MOVQ    rows_len+40(FP), R11
	MOVQ    others+56(FP), R12
	XORL    DX, DX
	PCALIGN $32

row:
	MOVL    (SI)(DX*4), AX
	MOVL    (R9)(AX*4), AX
	CMPL    AX, R13
	JCC     other
	MOVL    (R10)(AX*4), BX
	MOVL    4(R10)(AX*4), CX
	INCL    BX
	MOVBLZX (R8)(BX*1), AX
	CMPL    AX, R15
	JEQ     quoted
	CMPL    AX, $' '
	JEQ     other
	CMPB    -1(R8)(CX*1), $' '
	JEQ     other

store:
	SUBL BX, CX
	ADDQ R8, BX
	MOVQ BX, (DI)
	MOVQ CX, 8(DI)

next:
	ADDQ $16, DI
	INCQ DX
	CMPQ DX, R11
	JNE  row

	SUBQ others+56(FP), R12
	SHRQ $2, R12
	MOVQ R12, ret+64(FP)

return:
	RET

quoted:
	INCL BX
	DECL CX
	JMP  store

other:
	MOVL DX, (R12)
	ADDQ $4, R12
	JMP  next

// QUAD jumps to done if the four bytes in CX are in a table, as in boundsTotal.
#define QUAD(table) \
	ORL    $const_lowerCase, CX     \
	IMUL3L $const_quadHash, CX, R14 \
	SHRL   $26, R14                 \
	LEAQ   table(SB), BX            \
	CMPL   CX, (BX)(R14*4)          \
	JEQ    done

// func bareRowsVector(c *syntax, text string, ends []uint32, stops *uint32, spans *format.Span, firsts *uint32, width int, first, line, limit uint32) (rows, crlfs int)
TEXT ·bareRowsVector(SB), NOSPLIT, $0-112
	MOVQ    c+0(FP), R13
	MOVQ    text_base+8(FP), R8
	MOVQ    ends_base+24(FP), SI
	MOVQ    ends_len+32(FP), R12
	MOVQ    stops+48(FP), DI
	MOVQ    spans+56(FP), R9
	MOVQ    firsts+64(FP), R10
	MOVQ    width+72(FP), R11
	MOVL    first+80(FP), R15
	MOVL    line+84(FP), DX
	SUBQ    R11, R12
	LEAQ    (SI)(R12*4), R12 // from here on, a row lacks ends
	PCALIGN $32

row:
	CMPQ    SI, R12
	JCC     done
	MOVL    (SI)(R11*4), AX
	CMPL    AX, limit+88(FP)
	JHI     done
	CMPL    AX, (DI)
	JNE     done
	MOVL    (SI), BX
	INCL    BX
	MOVL    BX, (R9)
	MOVBLZX (R8)(BX*1), CX
	CMPB    syntax_heads(R13)(CX*1), $const_mayBeLabel
	JCS     add
	JHI     done
	MOVL    (R8)(BX*1), CX
	QUAD(·totalStarts)
	MOVL    4(SI), CX
	MOVL    -4(R8)(CX*1), CX
	QUAD(·totalEnds)

add:
	MOVL AX, 4(R9)
	MOVL DX, 8(R9)
	MOVL R15, (R10)
	ADDQ $12, R9
	ADDQ $4, R10
	INCL DX
	ADDL R11, R15
	LEAQ (SI)(R11*4), SI
	ADDQ $4, DI
	CMPW (R8)(AX*1), $0x0a0d
	JNE  row
	INCL R15
	ADDQ $4, SI
	ADDQ $4, DI
	JMP  row

done:
	SUBL line+84(FP), DX
	MOVQ DX, rows+96(FP)
	SUBQ stops+48(FP), DI
	SHRQ $2, DI
	SUBQ DX, DI
	MOVQ DI, crlfs+104(FP)
	RET
