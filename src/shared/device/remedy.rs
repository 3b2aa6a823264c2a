//! What a user of this system should install when a device does not work.

use super::Module;
use crate::shared::os;

/// A binary that is linked with musl can load no library at all.
const LOADS_NOTHING: bool = cfg!(target_env = "musl");
const USE_THE_NDK_BUILD: &str =
    "Install the release for aarch64-android-ndk, which can load the phone's drivers";

/// The module is not installed.
pub(crate) fn for_module(module: Module) -> String {
    let build = format!("build it with `deploy/build-dynamic FOLDER {}`", module.name());
    match module {
        Module::OpenCl | Module::Hexagon | Module::Rpc if LOADS_NOTHING => USE_THE_NDK_BUILD.into(),
        Module::Cuda | Module::Vulkan => format!("No release has this module, so {build}"),
        Module::Hexagon if cfg!(windows) => {
            format!(
                "Windows runs only signed code on the NPU. Use a QAIRT bundle, or get a certificate and {build}"
            )
        }
        Module::Hexagon => format!("Install a release for ARM, or {build}"),
        Module::OpenCl | Module::Rpc => format!("Install a release, or {build}"),
    }
}

/// The module is installed, and finds no device or fails on it.
pub(crate) fn for_driver(module: Module) -> &'static str {
    match module {
        Module::OpenCl if cfg!(windows) => {
            "Install the Adreno graphics driver, which has OpenCL.dll, from Windows Update or Qualcomm's Software Center"
        }
        Module::OpenCl if os::is_android() => {
            "Update the phone's system. It must have an Adreno GPU, with its driver at /vendor/lib64/libOpenCL.so"
        }
        Module::OpenCl => {
            "Install the OpenCL loader and Adreno's driver (on Ubuntu, ocl-icd-libopencl1 and qcom-adreno-cl1). \
             For other GPUs, use the vulkan or the cuda module"
        }
        Module::Cuda => "Install NVIDIA's driver, and the CUDA runtime that the module was built with",
        Module::Vulkan if cfg!(windows) => "Install the GPU's graphics driver, which has vulkan-1.dll",
        Module::Vulkan => "Install the Vulkan loader (on Ubuntu, libvulkan1) and the GPU's Vulkan driver",
        Module::Rpc => "Start a ggml-rpc server of the same version there, and leave it to this client alone",
        Module::Hexagon if cfg!(windows) => {
            "Install the Hexagon NPU driver from Windows Update. Keep the libggml-htp files beside the module, \
             with a libggml-htp.cat that is signed by a certificate that this machine trusts"
        }
        Module::Hexagon if os::is_android() => {
            "Keep the libggml-htp files beside the module, and try from `adb shell`: a phone may deny apps its NPU"
        }
        Module::Hexagon => {
            "Install FastRPC (on Ubuntu, qcom-fastrpc1), join the group that owns /dev/fastrpc-cdsp, and keep the \
             libggml-htp files beside the module"
        }
    }
}

/// libGenie cannot be loaded, or cannot run a bundle.
pub(crate) fn for_genie() -> &'static str {
    if LOADS_NOTHING {
        USE_THE_NDK_BUILD
    } else if os::is_android() {
        "Copy the QAIRT SDK's lib/aarch64-android and lib/hexagon-v*/unsigned files to one folder, and name it \
         in SNAPSERVE_QAIRT_LIB"
    } else if cfg!(windows) {
        "Run `pip install --upgrade onnxruntime-qnn` with a Python for ARM64, or set SNAPSERVE_QAIRT_LIB to the \
         Genie.dll of a QAIRT SDK"
    } else {
        "Run `pip install --upgrade onnxruntime-qnn`, or set SNAPSERVE_QAIRT_LIB to the libGenie of a QAIRT SDK"
    }
}

/// QAIRT has no code for this version of the NPU.
pub(crate) fn for_hexagon_version() -> &'static str {
    "Set SNAPSERVE_QAIRT_LIB to a QAIRT SDK that has the stub and the skel for it. Until then, GGUF models run \
     on the other devices, and `pull` takes those from AI Hub"
}

/// FastRPC cannot be loaded.
pub(crate) fn for_fastrpc() -> &'static str {
    if os::is_android() {
        "The phone must have /vendor/lib64/libcdsprpc.so. Try from `adb shell`: a phone may deny it to apps"
    } else {
        "Install FastRPC (on Ubuntu, qcom-fastrpc1), and link libcdsprpc.so to its versioned library"
    }
}
