#include "textflag.h"

// func skip(logits []float32, bar float32) (n int, sum float32)
TEXT ·skip(SB), NOSPLIT, $0-44
	MOVQ   logits_base+0(FP), SI
	MOVQ   logits_len+8(FP), CX
	ANDQ   $-16, CX             // whole blocks
	MOVSS  bar+24(FP), X7
	SHUFPS $0, X7, X7
	XORPS  X6, X6               // four sums
	XORQ   AX, AX

next:
	CMPQ     AX, CX
	JEQ      done
	MOVUPS   (SI)(AX*4), X0
	MOVUPS   16(SI)(AX*4), X1
	MOVUPS   32(SI)(AX*4), X2
	MOVUPS   48(SI)(AX*4), X3
	MOVAPS   X0, X4
	MOVAPS   X2, X5
	MAXPS    X1, X4
	MAXPS    X3, X5
	MAXPS    X5, X4
	CMPPS    X7, X4, $6         // not less or equal
	MOVMSKPS X4, DX
	TESTL    DX, DX
	JNE      done
	ADDPS    X1, X0
	ADDPS    X3, X2
	ADDPS    X2, X0
	ADDPS    X0, X6
	ADDQ     $16, AX
	JMP      next

done:
	MOVHLPS X6, X0
	ADDPS   X0, X6
	PSHUFD  $1, X6, X0
	ADDSS   X0, X6
	MOVQ    AX, n+32(FP)
	MOVSS   X6, sum+40(FP)
	RET
