// Kernels that move a batch's values: assembly, dropout and transposition.

#include "common.cuh"

// Images of any type, as bytes: (images, height, width, pixel_bytes).
struct Images {
  Byte* bytes;
  Index height;
  Index width;
  Index pixel_bytes;

  __device__ Index size() const { return height * width * pixel_bytes; }
};

__device__ inline int clamp_to(int position, int length) { return max(0, min(position, length - 1)); }

// The blocks (blockIdx.x, any y) assemble that row of the batch. If `in_order`, the host has picked the
// samples already, and `samples` holds one for each row.
extern "C" __global__ void gather(Images samples, Index in_order, Table<int> picks, Images out) {
  const int* const pick = picks.row() + 4 * Index(blockIdx.x);
  const int top = pick[1], left = pick[2], mirrored = pick[3];
  const Byte* const source = samples.bytes + (in_order ? Index(blockIdx.x) : pick[0]) * samples.size();
  Byte* const target = out.bytes + blockIdx.x * out.size();
  const unsigned first = blockIdx.y * blockDim.x + threadIdx.x, stride = gridDim.y * blockDim.x;
  const unsigned size = out.size(), pixel_bytes = out.pixel_bytes, width = out.width;

  const bool whole = !top && !left && !mirrored && out.size() == samples.size() && width == samples.width;
  if (whole && ((Index)source | (Index)target | size) % 16 == 0) {
    for (unsigned i = first; i < size / 16; i += stride)
      ((Quad<int>*)target)[i] = ((const Quad<int>*)source)[i];
    return;
  }
  for (unsigned i = first; i < size; i += stride) {
    const unsigned pixel = i / pixel_bytes;
    const int down = pixel / width, across = mirrored ? width - 1 - pixel % width : pixel % width;
    const Index row = clamp_to(top + down, samples.height), column = clamp_to(left + across, samples.width);
    target[i] = source[(row * samples.width + column) * pixel_bytes + i % pixel_bytes];
  }
}

// The contract's `scramble`.
__device__ inline unsigned scramble(unsigned word) {
  word = (word ^ word >> 16) * 0x85ebca6b;
  word = (word ^ word >> 13) * 0xc2b2ae35;
  return word ^ word >> 16;
}

extern "C" __global__ void dropout(const Real* values, Index count, Index threshold, double gain, Index key,
                                   Index first, const Index* step, Real* out) {
  const unsigned stream = scramble(key ^ scramble(*step));
  FOR_EACH(i, count) out[i] = scramble(stream + first + i) >= threshold ? values[i] * Real(gain) : 0;
}

// out[column][row] = matrix[row][column], where out's rows lie `pitch` apart.
extern "C" __global__ void transpose(Matrix<Real> matrix, Real* out, Index pitch) {
  FOR_EACH(i, matrix.height * matrix.width) {
    const Index column = i / matrix.height, row = i % matrix.height;
    out[column * pitch + row] = matrix.values[row * matrix.width + column];
  }
}
