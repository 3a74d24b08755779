/* Implements kernels.h in PTX, which needs no nvcc. Word i of a pattern is (i + seed) * K. */
#include "kernels.h"
#include "buffer.h"

#define ENTRY(name)                                                                                \
    ".visible .entry " name "(.param .u64 p0, .param .u64 p1, .param .u64 p2, .param .u64 p3) {\n" \
    ".reg .u64 data, count, seed, failures, i, step, at, wanted, seen, now, end;\n"                \
    ".reg .u32 block, threads, thread, blocks;\n"                                                  \
    ".reg .pred p;\n"                                                                              \
    "ld.param.u64 data, [p0]; ld.param.u64 count, [p1];\n"                                         \
    "ld.param.u64 seed, [p2]; ld.param.u64 failures, [p3];\n"
#define LOCATE_WORD                                                                                \
    "mad.lo.u64 at, i, 8, data;\n"                                                                 \
    "add.u64 wanted, i, seed; mul.lo.u64 wanted, wanted, 0x1e3779b97f4a7c15;\n"

// clang-format off
static const char ptx[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n"

    /* Writes the words if `failures` is null, and compares them if not. */
    ENTRY("pattern")
    "mov.u32 block, %ctaid.x; mov.u32 threads, %ntid.x;\n"
    "mov.u32 thread, %tid.x; mov.u32 blocks, %nctaid.x;\n"
    "mad.lo.u32 thread, block, threads, thread; cvt.u64.u32 i, thread;\n"
    "mul.wide.u32 step, blocks, threads;\n"
    "next: setp.ge.u64 p, i, count; @p ret;\n"
    LOCATE_WORD
    "add.u64 i, i, step;\n"
    "setp.eq.u64 p, failures, 0; @p st.u64 [at], wanted; @p bra next;\n"
    "ld.u64 seen, [at]; setp.ne.u64 p, seen, wanted; @p red.add.u64 [failures], 1;\n"
    "bra next;\n}\n"

    ENTRY("await")
    "mov.u64 i, count;\n"
    LOCATE_WORD
    "mov.u64 now, %globaltimer; add.u64 end, now, 6000000000;\n"
    "spin: ld.volatile.u64 seen, [at]; setp.eq.u64 p, seen, wanted; @p ret;\n"
    "mov.u64 now, %globaltimer; setp.lt.u64 p, now, end; @p bra spin;\n"
    "red.add.u64 [failures], 1; ret;\n}\n";
// clang-format on

kernels_t kernels_load(void)
{
    kernels_t kernels;

    CUDA_CALL(cuModuleLoadData, &kernels.module, ptx);
    CUDA_CALL(cuModuleGetFunction, &kernels.pattern, kernels.module, "pattern");
    CUDA_CALL(cuModuleGetFunction, &kernels.await, kernels.module, "await");
    CUDA_CALL(cuStreamCreate, &kernels.stream, CU_STREAM_NON_BLOCKING);
    CUDA_CALL(cuMemAlloc, &kernels.failures, sizeof(uint64_t));
    test_gpu_write((void *)kernels.failures, &(uint64_t){0}, sizeof(uint64_t));
    return kernels;
}

void kernels_unload(const kernels_t *kernels)
{
    CUDA_CALL(cuMemFree, kernels->failures);
    CUDA_CALL(cuStreamDestroy, kernels->stream);
    CUDA_CALL(cuModuleUnload, kernels->module);
}

static void launch(const kernels_t *kernels, CUfunction function, void *data, uint64_t count,
                   uint64_t seed, CUdeviceptr failures)
{
    void *arguments[] = {(void *)&data, &count, &seed, &failures};
    unsigned width = function == kernels->await ? 1 : 256;

    CUDA_CALL(cuLaunchKernel, function, width, 1, 1, width, 1, 1, 0, kernels->stream, arguments,
              NULL);
}

void kernels_fill(const kernels_t *kernels, void *data, size_t words, uint64_t seed)
{
    launch(kernels, kernels->pattern, data, words, seed, 0);
    CUDA_CALL(cuStreamSynchronize, kernels->stream);
}

void kernels_start_counting(const kernels_t *kernels, void *data, size_t words, uint64_t seed)
{
    launch(kernels, kernels->pattern, data, words, seed, kernels->failures);
}

void kernels_start_waiting(const kernels_t *kernels, void *data, size_t index, uint64_t seed)
{
    launch(kernels, kernels->await, data, index, seed, kernels->failures);
}

uint64_t kernels_finish(const kernels_t *kernels)
{
    uint64_t failures;

    CUDA_CALL(cuStreamSynchronize, kernels->stream);
    test_gpu_read(&failures, (void *)kernels->failures, sizeof(failures));
    test_gpu_write((void *)kernels->failures, &(uint64_t){0}, sizeof(uint64_t));
    return failures;
}
