// Compiled into ggml's CPU modules for Windows on ARM. ggml loads the module with the highest score,
// and the plain one if all of them score 0.

#include "ggml-backend.h"

#include <windows.h>

namespace {

// Older SDKs lack the names of these features.
constexpr DWORD dotprod_feature = 43;
constexpr DWORD i8mm_feature    = 66;

// Only recent versions of Windows have a feature number for i8mm. All of them copy the CPU's register
// ID_AA64ISAR1_EL1, whose bits 52 to 55 tell of it, to the registry.
[[maybe_unused]] bool has_i8mm() {
    uint64_t isar1 = 0;
    DWORD    size  = sizeof isar1;
    RegGetValueW(HKEY_LOCAL_MACHINE, L"HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0", L"CP 4031",
                 RRF_RT_REG_QWORD, nullptr, &isar1, &size);
    return IsProcessorFeaturePresent(i8mm_feature) != 0 || (isar1 >> 52U & 0xfU) != 0;
}

}  // namespace

extern "C" {
GGML_BACKEND_API int ggml_backend_score();
}

// Every CPU that runs Windows and has dotprod has half-precision arithmetic too.
int ggml_backend_score() {
    if (IsProcessorFeaturePresent(dotprod_feature) == 0) {
        return 0;
    }
#ifdef __ARM_FEATURE_MATMUL_INT8
    return has_i8mm() ? 2 : 0;
#else
    return 1;
#endif
}
