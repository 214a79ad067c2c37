// The instructions that need compute capability 8.0, as inline PTX, so that no CUDA header is needed.
//
// An mma multiplies a 16-row A by an 8-column B across a warp. A lane holds:
//   a[0], a[2]  of row `group`;  a[1], a[3]  of row `group + 8`
//   b[0], b[1]  of column `group`, at the same depths as a[0] and a[2]

__device__ inline int group() { return threadIdx.x % WARP / 4; }
__device__ inline int member() { return threadIdx.x % 4; }

// A warp makes 32 x 32 sums with 2 x 4 mmas. This is where a lane's sum i of mma (m, n) lies among them.
__device__ inline int sum_row(int m, int i) { return 16 * m + 8 * (i / 2) + group(); }
__device__ inline int sum_column(int n, int i) { return 8 * n + 2 * member() + i % 2; }

#define FOR_EACH_SUM(m, n, i)                     \
  _Pragma("unroll") for (int m = 0; m < 2; m++)   \
    _Pragma("unroll") for (int n = 0; n < 4; n++) \
      _Pragma("unroll") for (int i = 0; i < 4; i++)

// Depth 8: a lane holds depths `member` and `member + 4`.
__device__ inline void mma_tf32(float (&sums)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// Depth 32, four bytes to a register: signed in A, unsigned in B.
__device__ inline void mma_bytes(int (&sums)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

__device__ inline unsigned round_to_tf32(float value) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

// Starts to copy 16 bytes to shared memory. The L2 cache fetches all 128 around them, for the next stage.
__device__ inline void start_copy(void* target, const void* source) {
  const unsigned address = __cvta_generic_to_shared(target);
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" : : "r"(address), "l"(source) : "memory");
}

__device__ inline void close_copy_group() { asm volatile("cp.async.commit_group;" : : : "memory"); }

// Waits for all but the newest PENDING of this thread's groups.
template <int PENDING>
__device__ void await_copy_groups() {
  asm volatile("cp.async.wait_group %0;" : : "n"(PENDING) : "memory");
}
