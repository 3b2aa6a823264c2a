// Preloaded, it makes Intel's OpenCL runtime for CPUs pose as an Adreno, so that ggml takes its Adreno kernels.
//
// That runtime compiles slowly, and ggml asks for hundreds of programs as it starts. So a program is
// compiled only when one of its kernels is first used. The name of each such kernel, and the source of
// every program, are appended to files in the folder ADRENO_RECORDS.

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <regex>
#include <string>

// The runtime's own function of that name.
#define REAL(function) (reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function)))

namespace {

// ggml asks Adreno for sub-groups of a half or a whole wave. Intel's runtime has none wider than 64.
// Its compiler is also of a Clang that has made an error of a careless cast in ggml's rope.cl.
const char * const prelude =
    "#pragma clang diagnostic ignored \"-Wincompatible-pointer-types\"\n"
    "#undef cl_intel_required_subgroup_size\n"
    "#define cl_qcom_reqd_sub_group_size 1\n"
    "#define qcom_sub_group_shuffle_xor(value, mask, width, unused) intel_sub_group_shuffle_xor(value, mask)\n"
    "#define qcom_reqd_sub_group_size(wave) intel_reqd_sub_group_size(64)\n";

struct program {
    cl_context  context;
    std::string source;
    std::string options;
    cl_program  compiled;
};

struct kernel {
    program *   owner;
    std::string name;
    cl_kernel   compiled;
};

void record(const char * file, const std::string & text) {
    std::ofstream(std::string(std::getenv("ADRENO_RECORDS")) + "/" + file, std::ios::app) << text << "\n";
}

// The kernels for attention count on two things that an Adreno does and a CPU does not. The 64 work-items of
// a wave run in lockstep, so that they share local memory with no barrier, and registers start at zero.
std::string with_adrenos_waves(std::string source) {
    if (source.find("mul_mm_f16_f32_kq") == std::string::npos) {
        return source;
    }
    const std::string barrier = "barrier(CLK_LOCAL_MEM_FENCE);";
    source = std::regex_replace(source, std::regex("float16 add. = alu_16[^;]*;"), barrier + "$&" + barrier);
    source = std::regex_replace(source, std::regex("(float16 regC.);"), "$1 = 0;");
    return "#define get_sub_group_id() get_local_id(2)\n" + source;
}

void compile(program & lazy) {
    const std::string source = prelude + with_adrenos_waves(lazy.source);
    const char *      text   = source.c_str();
    lazy.compiled            = REAL(clCreateProgramWithSource)(lazy.context, 1, &text, nullptr, nullptr);
    if (REAL(clBuildProgram)(lazy.compiled, 0, nullptr, lazy.options.c_str(), nullptr, nullptr) != CL_SUCCESS) {
        cl_device_id device = nullptr;
        std::string  log(1U << 20U, '\0');
        clGetContextInfo(lazy.context, CL_CONTEXT_DEVICES, sizeof(cl_device_id), static_cast<void *>(&device), nullptr);
        clGetProgramBuildInfo(lazy.compiled, device, CL_PROGRAM_BUILD_LOG, log.size(), log.data(), nullptr);
        std::cerr << log.c_str() << "\n";
        std::abort();
    }
}

cl_kernel compiled(cl_kernel handle) {
    kernel & lazy = *reinterpret_cast<kernel *>(handle);
    if (lazy.compiled == nullptr) {
        record("kernels", lazy.name);
        if (lazy.owner->compiled == nullptr) {
            compile(*lazy.owner);
        }
        lazy.compiled = REAL(clCreateKernel)(lazy.owner->compiled, lazy.name.c_str(), nullptr);
    }
    return lazy.compiled;
}

void succeed(cl_int * error) {
    if (error != nullptr) {
        *error = CL_SUCCESS;
    }
}

}  // namespace

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t size, void * value, size_t * written) {
    if (what != CL_DEVICE_NAME) {
        return REAL(clGetDeviceInfo)(device, what, size, value, written);
    }
    const char name[] = "QUALCOMM Adreno(TM) 830";
    if (written != nullptr) {
        *written = sizeof name;
    }
    if (value != nullptr) {
        std::strncpy(static_cast<char *>(value), name, size);
    }
    return CL_SUCCESS;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint, const char ** texts, const size_t *, cl_int * error) {
    record("sources", texts[0]);
    succeed(error);
    return reinterpret_cast<cl_program>(new program{ context, texts[0], "", nullptr });
}

cl_int clBuildProgram(cl_program handle, cl_uint, const cl_device_id *, const char * options,
                      void (*)(cl_program, void *), void *) {
    // With these two, Intel's runtime cannot link some of the programs.
    const std::regex unsafe("-cl-unsafe-math-optimizations|-cl-fast-relaxed-math");
    reinterpret_cast<program *>(handle)->options = std::regex_replace(options, unsafe, "");
    return CL_SUCCESS;
}

cl_kernel clCreateKernel(cl_program handle, const char * name, cl_int * error) {
    succeed(error);
    return reinterpret_cast<cl_kernel>(new kernel{ reinterpret_cast<program *>(handle), name, nullptr });
}

// A program is needed after ggml has let go of it, so nothing is ever freed.
cl_int clReleaseProgram(cl_program) {
    return CL_SUCCESS;
}

cl_int clReleaseKernel(cl_kernel) {
    return CL_SUCCESS;
}

cl_int clSetKernelArg(cl_kernel handle, cl_uint index, size_t size, const void * value) {
    return REAL(clSetKernelArg)(compiled(handle), index, size, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel handle, cl_uint dimensions, const size_t * offset,
                              const size_t * global, const size_t * local, cl_uint waits, const cl_event * awaited,
                              cl_event * event) {
    return REAL(clEnqueueNDRangeKernel)(queue, compiled(handle), dimensions, offset, global, local, waits, awaited, event);
}

cl_int clGetKernelInfo(cl_kernel handle, cl_kernel_info what, size_t size, void * value, size_t * written) {
    return REAL(clGetKernelInfo)(compiled(handle), what, size, value, written);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel handle, cl_device_id device, cl_kernel_work_group_info what, size_t size,
                                void * value, size_t * written) {
    return REAL(clGetKernelWorkGroupInfo)(compiled(handle), device, what, size, value, written);
}

cl_int clGetKernelSubGroupInfo(cl_kernel handle, cl_device_id device, cl_kernel_sub_group_info what, size_t input_size,
                               const void * input, size_t size, void * value, size_t * written) {
    return REAL(clGetKernelSubGroupInfo)(compiled(handle), device, what, input_size, input, size, value, written);
}
