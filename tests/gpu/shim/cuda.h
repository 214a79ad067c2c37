// CUDA's keywords, built-in functions and PTX instructions, for g++. Like NVRTC, it includes no library.

#include "runtime.h"

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)
#define threadIdx shim_thread()
#define blockIdx shim_block()
#define blockDim shim_block_size()
#define gridDim shim_grid_size()
#define __syncthreads shim_barrier
#define __cvta_generic_to_shared shim_shared_address
#define UNWATCHED __attribute__((no_sanitize("thread", "alignment")))

#define MATHS(name)                                             \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
MATHS(exp) MATHS(log) MATHS(log1p) MATHS(tanh) MATHS(sqrt) MATHS(fabs)

template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }

template <class To, class From>
To same_bits(From value) {
  static_assert(sizeof(To) == sizeof(From));
  return __builtin_bit_cast(To, value);
}

inline unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
inline int __double2int_rn(double value) { return value == value ? int(__builtin_rint(value)) : 1u << 31; }
inline void __threadfence() {}

inline unsigned atomicInc(unsigned* counter, unsigned last) {
  const unsigned old = *counter;
  *counter = old >= last ? 0 : old + 1;
  return old;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned word = 0;
  for (int i = 0; i < 4; i++) word |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return word;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  shim_shuffle_xor(mask, &value, sizeof value, distance);
  return value;
}

// compiler.py turns each asm statement into a call, named for the instruction, of its operands in order.

#define MMA(instruction, T, run)                                                                        \
  UNWATCHED inline void instruction(T& d0, T& d1, T& d2, T& d3, unsigned a0, unsigned a1, unsigned a2, \
                                    unsigned a3, unsigned b0, unsigned b1, T c0, T c1, T c2, T c3) {    \
    T sums[4] = {c0, c1, c2, c3};                                                                       \
    Operands operands = {{a0, a1, a2, a3}, {b0, b1}};                                                   \
    __builtin_memcpy(operands.sums, sums, sizeof sums);                                                 \
    run(&operands);                                                                                     \
    __builtin_memcpy(sums, operands.sums, sizeof sums);                                                 \
    d0 = sums[0], d1 = sums[1], d2 = sums[2], d3 = sums[3];                                             \
  }
MMA(mma_sync_aligned_m16n8k8_row_col_f32_tf32_tf32_f32, float, shim_mma_tf32)
MMA(mma_sync_aligned_m16n8k32_row_col_s32_s8_u8_s32, int, shim_mma_bytes)

inline void cvt_rna_tf32_f32(unsigned& bits, float value) {
  bits = value == value ? __float_as_uint(value) + 0x1000 & 0xffffe000 : 0x7fffe000;
}

#define cp_async_cg_shared_global_L2_128B shim_start_copy
#define cp_async_commit_group shim_close_copy_group
#define cp_async_wait_group shim_await_copy_groups

// A kernel's __shared__ variables are all the static data of its library.
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

template <class... Parameters>
const char* parameter_types(void (*)(Parameters...)) {
  return __PRETTY_FUNCTION__;
}

template <int... I>
struct Positions {
  template <class... Parameters>
  UNWATCHED static void call(void (*kernel)(Parameters...), char* const* arguments) {
    kernel(*(Parameters*)arguments[I]...);
  }
};

template <class... Parameters>
UNWATCHED void call(void (*kernel)(Parameters...), char* const* arguments) {
  Positions<__integer_pack(sizeof...(Parameters))...>::call(kernel, arguments);
}

#define EXPORTED extern "C" __attribute__((visibility("default")))
#define EXPORT_KERNEL(name, ...)                                                  \
  EXPORTED const char* types_of_##name() { return parameter_types(__VA_ARGS__); } \
  EXPORTED UNWATCHED void run_##name(char* const* arguments) { call(__VA_ARGS__, arguments); }

EXPORTED char* shared_start() { return __bss_start; }
EXPORTED char* shared_stop() { return _end; }
