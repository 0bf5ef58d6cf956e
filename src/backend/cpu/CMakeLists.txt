redpoll_add_part(redpoll_cpu
    cpu.c tuner.c
    attention/blocks.c attention/chunks.c attention/operands.c attention/rotate.c
    conv/bands.c conv/depthwise.c conv/depthwise_half.c conv/direct_tiles.c
    conv/quantised_winograd.c conv/winograd.c conv/winograd_half.c conv/winograd_line.c
    matmul/gemm.c matmul/gemm_half.c matmul/matmul_int32.c matmul/packing.c
    matmul/gemm_narrow.c matmul/product.c matmul/dynamic_input.c
    matmul/quantised.c matmul/spills.c matmul/recurrent.c
    ops/add_int8.c ops/copy.c ops/indexing.c ops/lookup.c ops/map_float.c ops/map_integer.c
    ops/normalise.c ops/pool.c ops/reduce.c ops/resample.c ops/sample.c ops/sort.c ops/sums.c
    support/box.c support/cores.c support/epilogue.c support/lines.c support/processor.c
    support/sharing.c support/step.c support/tiles.c support/windows.c)

# Compiles `source` with the flags that follow, as the function table `table`.
function(redpoll_add_simd table source)
    set(REDPOLL_STRING_CALLS "") # A call in an inner loop would spill its vectors.
    redpoll_add_part(${table} simd/${source})
    target_compile_definitions(${table} PRIVATE RP_SIMD_TABLE=${table})
    target_compile_options(${table} PRIVATE -ftree-vectorize -ffp-contract=fast -fno-math-errno
                                            -fno-trapping-math -Wno-psabi ${ARGN})
    # The linter reads one instruction set's build.
    if(REDPOLL_X86_64 AND NOT table MATCHES "avx2$")
        set_target_properties(${table} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    endif()
    if(REDPOLL_ARM64 AND CMAKE_C_COMPILER_ID STREQUAL GNU)
        # Schedule for the in-order cores, which need it, in the way that keeps a tile in registers.
        target_compile_options(${table} PRIVATE -mtune=cortex-a53 --param=sched-pressure-algorithm=1)
    endif()
endfunction()

# Compiles the two tables that multiply bytes, whose instructions the flags after `level` choose.
function(redpoll_add_integer_simd level)
    redpoll_add_simd(rp_integer_${level} integer.c ${ARGN})
    redpoll_add_simd(rp_narrow_${level} narrow.c ${ARGN})
endfunction()

# The compiler knows the target: a 32-bit system may run on a 64-bit kernel.
include(CheckCCompilerFlag)
check_symbol_exists(__aarch64__ "" REDPOLL_ARM64)
check_symbol_exists(__arm__ "" REDPOLL_ARM32)

redpoll_add_simd(rp_simd_baseline float.c)
redpoll_add_integer_simd(baseline)
if(REDPOLL_X86_64)
    set(avx2 -mavx2 -mfma -mf16c)
    set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    redpoll_add_simd(rp_simd_avx2 float.c ${avx2})
    redpoll_add_simd(rp_simd_avx512 float.c ${avx512})
    redpoll_add_integer_simd(avx2 ${avx2})
    redpoll_add_integer_simd(avx512 ${avx512})
    redpoll_add_integer_simd(avx512_vnni ${avx512} -mavx512vnni)
    # With an older compiler, this table is plain AVX2.
    check_c_compiler_flag(-mavxvnni REDPOLL_AVX_VNNI)
    redpoll_add_integer_simd(avx_vnni ${avx2} $<$<BOOL:${REDPOLL_AVX_VNNI}>:-mavxvnni>)
elseif(REDPOLL_ARM64)
    redpoll_add_integer_simd(neon_dot -march=armv8.2-a+dotprod)
    # With an older compiler, this table has only the dot product.
    check_c_compiler_flag(-march=armv8.2-a+i8mm REDPOLL_I8MM)
    redpoll_add_integer_simd(neon_i8mm -march=armv8.2-a+dotprod$<$<BOOL:${REDPOLL_I8MM}>:+i8mm>)
    redpoll_add_simd(rp_half_neon half.c -march=armv8.2-a+fp16)
elseif(REDPOLL_ARM32)
    # This NEON flushes subnormals, so GCC uses it only for "unsafe" arithmetic. The other
    # liberties of that flag are taken back.
    set(neon -march=armv7-a -mfpu=neon -funsafe-math-optimizations -fno-associative-math
             -fno-reciprocal-math -fsigned-zeros)
    redpoll_add_simd(rp_simd_neon float.c ${neon})
    redpoll_add_integer_simd(neon ${neon})
endif()
