// Shifts by the width or more, and casts of floats to int, as a GPU answers them.
//
// C++ leaves both undefined and lets no one overload them, yet kernels rely on `(1u << 32) - 1` and on
// `int(INFINITY)`. So assembler macros stand in for the instructions that g++ emits. build.py keeps g++ from
// dropping the mask of `x << (n & 31)`, and from using the two scratch registers.
#pragma once

#ifdef __x86_64__
// `{disp8}` changes nothing, and only keeps a macro from calling itself.
__asm__(R"(
# A 128-bit shift is a double shift and then a plain one, which needs the host's wrapping count.
.set .Lwraps, 0
.irp name, shldq, shrdq
  .macro \name operands:vararg
    .set .Lwraps, 1
    {disp8} \name \operands
  .endm
.endr

.macro emulator_clamp name, last_bit
  .macro \name count, target:vararg
    .ifb \target
      {disp8} \name \count
    .else
      .ifc "\count", "%cl"
        .ifeq .Lwraps
          cmpb $\last_bit, %cl
          jbe 1f
          {disp8} \name $\last_bit, \target
          {disp8} \name $1, \target
          jmp 2f
        .endif
      .endif
      1: {disp8} \name \count, \target
      2:
    .endif
    .set .Lwraps, 0
  .endm
.endm
.irp name, sall, shrl, sarl
  emulator_clamp \name, 31
.endr
.irp name, salq, shrq, sarq
  emulator_clamp \name, 63
.endr

# The host gives INT_MIN for all that is out of range. A GPU saturates, and makes 0 of a float32 NaN.
.pushsection .rodata
.Lint_max: .double 2147483647
.popsection
.macro cvttsd2sil source, target
  movsd .Lint_max(%rip), %xmm15
  minsd \source, %xmm15
  cvttsd2si %xmm15, \target
.endm
.macro cvttss2sil source, target
  cvtss2sd \source, %xmm14
  movapd %xmm14, %xmm15
  cmpordsd %xmm15, %xmm15
  andpd %xmm15, %xmm14
  cvttsd2sil %xmm14, \target
.endm
)");
#endif
