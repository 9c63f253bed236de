// A stand-in for rocBLAS, or with -DNVIDIA for cuBLAS. It multiplies on the CPU, and refuses what the real one would.
// With -DROCBLAS_HEADERS it takes its types and constants from rocBLAS, and the compiler holds it to the real prototypes.
#include "burn.h"

typedef enum { F16, BF16, F32, F64, UNKNOWN } element;
typedef struct {
  element type;
  int transposed_a, transposed_b, m, n, k, lda, ldb, ldc;
  const void *a, *b;
  void *c;
  int unordered;
} product;

static double load(element type, const void *matrix, size_t i) {
  union { uint32_t bits; float value; } wide;
  switch (type) {
    case F16: return ((const _Float16 *)matrix)[i];
    case BF16: wide.bits = (uint32_t)((const uint16_t *)matrix)[i] << 16; return wide.value;
    case F32: return ((const float *)matrix)[i];
    default: return ((const double *)matrix)[i];
  }
}

static void store(element type, void *matrix, size_t i, double value) {
  union { float value; uint32_t bits; } wide = {value};
  switch (type) {
    case F16: ((_Float16 *)matrix)[i] = value; break;
    case BF16: ((uint16_t *)matrix)[i] = (wide.bits + 0x8000) >> 16; break;
    case F32: ((float *)matrix)[i] = value; break;
    default: ((double *)matrix)[i] = value;
  }
}

static void multiply(void *argument) {
  static int calls;
  const product *p = argument;
  const size_t width = p->type == F64 ? 8 : p->type == F32 ? 4 : 2;
  calls++;
  if (calls == 7 && is_faulty("ecc-error") && system("echo 1 >\"$NVML_STATE/uncorrected\"")) abort();
  usleep(1e3 * spend("gemm", 2.0 * p->m * p->n * p->k));
  if (is_faulty("idle-gemm") || (calls == 7 && is_faulty("lost-gemm"))) return;
  for (int column = 0; column < p->n; column++)
    for (int row = 0; row < p->m; row++) {
      double sum = 0;
      for (int i = 0; i < p->k; i++)
        sum += load(p->type, p->a, p->transposed_a ? i + row * p->lda : row + i * p->lda) *
               load(p->type, p->b, p->transposed_b ? column + i * p->ldb : i + column * p->ldb);
      store(p->type, p->c, row + column * p->ldc, sum);
    }
  // The lowest bit of row 3, column 5.
  if (is_faulty("always-wrong") || (calls == 7 && is_faulty("once-wrong")) || (p->unordered && calls % 3 == 0))
    ((char *)p->c)[(3 + 5 * p->ldc) * width] ^= 1;
}

static int is_one(element type, const void *scalar) { return type == F64 ? *(const double *)scalar == 1 : *(const float *)scalar == 1; }
static int is_zero(element type, const void *scalar) { return type == F64 ? *(const double *)scalar == 0 : *(const float *)scalar == 0; }

// launch returns whether the product was valid.
static int launch(product p, const void *alpha, const void *beta, void *stream) {
  check_stream(stream);
  if (p.type == UNKNOWN || !is_one(p.type, alpha) || !is_zero(p.type, beta) || p.lda < (p.transposed_a ? p.k : p.m) ||
      p.ldb < (p.transposed_b ? p.n : p.k) || p.ldc < p.m || is_faulty("gemm-error"))
    return 0;
  enqueue(multiply, &p, sizeof p);
  return 1;
}

#ifdef NVIDIA

typedef struct { void *stream; } *cublas_handle;
int cublasCreate_v2(cublas_handle *handle) { return !(*handle = calloc(1, sizeof **handle)); }
int cublasSetStream_v2(cublas_handle handle, void *stream) { handle->stream = stream; return 0; }
int cublasGetVersion_v2(cublas_handle handle, int *version) { *version = 130102; return !handle; }
int cublasGemmEx(cublas_handle handle, int op_a, int op_b, int m, int n, int k, const void *alpha, const void *a, int a_type, int lda,
                 const void *b, int b_type, int ldb, const void *beta, void *c, int c_type, int ldc, int compute, int algorithm) {
  const element type = a_type == 2 ? F16 : a_type == 14 ? BF16 : a_type == 0 ? F32 : a_type == 1 ? F64 : UNKNOWN;
  if (b_type != a_type || c_type != a_type || compute != (type == F64 ? 70 : 68) || algorithm != -1 || (op_a | op_b) & ~1) return 15;
  return launch((product){type, op_a, op_b, m, n, k, lda, ldb, ldc, a, b, c}, alpha, beta, handle->stream) ? 0 : 7;
}

#else

#ifdef ROCBLAS_HEADERS
#include <rocblas.h>
#else
typedef struct _rocblas_handle *rocblas_handle;
typedef void *hipStream_t;
typedef int rocblas_int, rocblas_status, rocblas_operation, rocblas_datatype, rocblas_gemm_algo, rocblas_atomics_mode;
enum {
  rocblas_status_success = 0, rocblas_status_not_implemented = 2, rocblas_status_invalid_size = 4,
  rocblas_operation_none = 111, rocblas_operation_transpose = 112,
  rocblas_datatype_f16_r = 150, rocblas_datatype_f32_r = 151, rocblas_datatype_f64_r = 152, rocblas_datatype_bf16_r = 168,
  rocblas_gemm_algo_standard = 0, rocblas_gemm_flags_none = 0, rocblas_atomics_not_allowed = 0, rocblas_atomics_allowed = 1,
};
#endif

struct _rocblas_handle { hipStream_t stream; rocblas_atomics_mode atomics; };

rocblas_status rocblas_create_handle(rocblas_handle *handle) {
  *handle = calloc(1, sizeof **handle);
  (*handle)->atomics = rocblas_atomics_allowed; // as before ROCm 7
  return rocblas_status_success;
}
rocblas_status rocblas_set_stream(rocblas_handle handle, hipStream_t stream) { handle->stream = stream; return rocblas_status_success; }
rocblas_status rocblas_set_atomics_mode(rocblas_handle handle, rocblas_atomics_mode mode) {
  handle->atomics = mode;
  return rocblas_status_success;
}
rocblas_status rocblas_get_version_string(char *text, size_t length) { snprintf(text, length, "4.3.0.stand-in"); return rocblas_status_success; }
const char *rocblas_status_to_string(rocblas_status status) { return status ? "stand-in error" : "rocblas_status_success"; }

static int is_operation(rocblas_operation op) { return op == rocblas_operation_none || op == rocblas_operation_transpose; }

rocblas_status rocblas_gemm_ex(rocblas_handle handle, rocblas_operation op_a, rocblas_operation op_b, rocblas_int m, rocblas_int n,
                               rocblas_int k, const void *alpha, const void *a, rocblas_datatype a_type, rocblas_int lda, const void *b,
                               rocblas_datatype b_type, rocblas_int ldb, const void *beta, const void *c, rocblas_datatype c_type,
                               rocblas_int ldc, void *d, rocblas_datatype d_type, rocblas_int ldd, rocblas_datatype compute,
                               rocblas_gemm_algo algorithm, int32_t solution, uint32_t flags) {
  const element type = a_type == rocblas_datatype_f16_r    ? F16
                       : a_type == rocblas_datatype_bf16_r ? BF16
                       : a_type == rocblas_datatype_f32_r  ? F32
                       : a_type == rocblas_datatype_f64_r  ? F64
                                                           : UNKNOWN;
  if (b_type != a_type || c_type != a_type || d_type != a_type || compute != (type == F64 ? rocblas_datatype_f64_r : rocblas_datatype_f32_r) ||
      !is_operation(op_a) || !is_operation(op_b) || algorithm != rocblas_gemm_algo_standard || solution || flags != rocblas_gemm_flags_none ||
      c != d || ldc != ldd)
    return rocblas_status_not_implemented;
  const product p = {type, op_a == rocblas_operation_transpose, op_b == rocblas_operation_transpose, m, n, k, lda, ldb, ldd, a, b, d,
                     handle->atomics != rocblas_atomics_not_allowed};
  return launch(p, alpha, beta, handle->stream) ? rocblas_status_success : rocblas_status_invalid_size;
}

#endif
