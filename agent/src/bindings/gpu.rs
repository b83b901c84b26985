//! Works on one GPU, for the self-test, through the CUDA driver API or its counterpart in HIP. Functions are called
//! directly, since a faulty GPU answers with codes that cudarc's enum lacks. What a failed call leaves allocated
//! goes with the process.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::ptr::null_mut;

use gpufleet_compat::internal::ReportedLibrary;

use super::loaded::{LoadedLibrary, call, checked, read_integer};

type GpuHandle = *mut c_void;

pub(crate) const THREADS: usize = 32;
const OUT_OF_MEMORY: u32 = 2;
const DEVICE_UNAVAILABLE: u32 = 46;
/// With less, a library's handle can fail on a GPU that is only busy.
const MIN_FREE_BYTES: usize = 256 << 20;

pub(crate) enum GpuAccess {
    Ready(Gpu),
    /// Another process has it, or its memory.
    Busy,
    NotShown,
}

/// A GPU whose context is current.
pub(crate) struct Gpu {
    library: LoadedLibrary,
    is_hip: bool,
}

pub(crate) struct GpuModule(GpuHandle);

/// The functions that create and destroy a library's handle.
pub(crate) fn handle_functions(library: ReportedLibrary) -> Option<(&'static str, &'static str)> {
    Some(match library {
        ReportedLibrary::Cublas => ("cublasCreate_v2", "cublasDestroy_v2"),
        ReportedLibrary::Cublaslt => ("cublasLtCreate", "cublasLtDestroy"),
        ReportedLibrary::Cudnn => ("cudnnCreate", "cudnnDestroy"),
        ReportedLibrary::Cusolver => ("cusolverDnCreate", "cusolverDnDestroy"),
        ReportedLibrary::Cusparse => ("cusparseCreate", "cusparseDestroy"),
        _ => return None,
    })
}

impl Gpu {
    /// `driver` is libcuda, or HIP's runtime.
    pub(crate) fn open(driver: &Path, is_hip: bool, pci_address: &str) -> Result<GpuAccess, String> {
        let gpu = Self { library: LoadedLibrary::open(driver)?, is_hip };
        // SAFETY: the type is that of both headers.
        unsafe { checked!(gpu.library, gpu.name("cuInit", "hipInit"), 0 => c_uint) }?;
        let Some(device) = gpu.find(pci_address)? else { return Ok(GpuAccess::NotShown) };
        let name = gpu.name("cuDevicePrimaryCtxRetain", "hipDevicePrimaryCtxRetain");
        let mut context = null_mut();
        // SAFETY: the type is that of both headers, and the pointer is to a live handle.
        let status =
            unsafe { call!(gpu.library, name, &raw mut context => *mut GpuHandle, device => c_int) }?;
        match status {
            0 => {}
            OUT_OF_MEMORY | DEVICE_UNAVAILABLE => return Ok(GpuAccess::Busy),
            _ => return Err(format!("{name} returned {status}")),
        }
        let mut free = 0;
        let mut total = 0;
        // SAFETY: the types are those of both headers, the context is live, and the pointers are to live integers.
        unsafe {
            checked!(gpu.library, gpu.name("cuCtxSetCurrent", "hipCtxSetCurrent"), context => GpuHandle)?;
            checked!(gpu.library, gpu.name("cuMemGetInfo_v2", "hipMemGetInfo"),
                &raw mut free => *mut usize, &raw mut total => *mut usize)?;
        }
        Ok(if free < MIN_FREE_BYTES { GpuAccess::Busy } else { GpuAccess::Ready(gpu) })
    }

    fn name(&self, cuda: &'static str, hip: &'static str) -> &'static str {
        if self.is_hip { hip } else { cuda }
    }

    fn find(&self, pci_address: &str) -> Result<Option<c_int>, String> {
        let count = read_integer(self.library, self.name("cuDeviceGetCount", "hipGetDeviceCount"))?;
        for ordinal in 0..count {
            let mut device = 0;
            let mut address = [0u8; 32];
            // SAFETY: the types are those of both headers, and the buffer is longer than the stated length.
            unsafe {
                checked!(self.library, self.name("cuDeviceGet", "hipDeviceGet"),
                    &raw mut device => *mut c_int, ordinal => c_uint)?;
                checked!(self.library, self.name("cuDeviceGetPCIBusId", "hipDeviceGetPCIBusId"),
                    address.as_mut_ptr() => *mut u8, 31 => c_int, device => c_int)?;
            }
            let address = CStr::from_bytes_until_nul(&address).unwrap_or_default();
            if address.to_bytes().eq_ignore_ascii_case(pci_address.as_bytes()) {
                return Ok(Some(device));
            }
        }
        Ok(None)
    }

    pub(crate) fn create_and_destroy_stream(&self) -> Result<(), String> {
        let mut stream = null_mut();
        // SAFETY: the types are those of both headers, and the stream is destroyed once, after its last use.
        unsafe {
            checked!(self.library, self.name("cuStreamCreate", "hipStreamCreateWithFlags"),
                &raw mut stream => *mut GpuHandle, 0 => c_uint)?;
            checked!(self.library, self.name("cuStreamSynchronize", "hipStreamSynchronize"), stream => GpuHandle)?;
            checked!(self.library, self.name("cuStreamDestroy_v2", "hipStreamDestroy"), stream => GpuHandle)
        }
    }

    /// The library works in the current context.
    pub(crate) fn create_and_destroy_handle(&self, id: ReportedLibrary, path: &Path) -> Result<(), String> {
        let (create, destroy) = handle_functions(id).ok_or("the library has no handle")?;
        let library = LoadedLibrary::open(path)?;
        let mut handle = null_mut();
        // SAFETY: each pair is `status create(handle *)` and `status destroy(handle)` in its header.
        unsafe {
            checked!(library, create, &raw mut handle => *mut GpuHandle)?;
            checked!(library, destroy, handle => GpuHandle)
        }
    }

    /// The inner error is the status of a driver that refuses the image.
    pub(crate) fn load(&self, image: &[u8]) -> Result<Result<GpuModule, u32>, String> {
        let terminated = [image, &[0]].concat();
        let mut module = null_mut();
        // SAFETY: the type is that of both headers. The image is whole, as a compiler wrote it, or terminated text.
        let status = unsafe {
            call!(self.library, self.name("cuModuleLoadData", "hipModuleLoadData"),
                &raw mut module => *mut GpuHandle, terminated.as_ptr() => *const u8)
        }?;
        Ok(if status == 0 { Ok(GpuModule(module)) } else { Err(status) })
    }

    /// Runs `kernel(unsigned *out, unsigned seed)` in one block, and returns `out`.
    pub(crate) fn run(
        &self,
        module: GpuModule,
        kernel: &str,
        mut seed: u32,
    ) -> Result<[u32; THREADS], String> {
        let kernel = CString::new(kernel).map_err(|error| error.to_string())?;
        let library = self.library;
        let mut function = null_mut();
        let mut memory = 0u64;
        let mut out = [0; THREADS];
        let bytes = size_of_val(&out);
        // SAFETY: the types are those of both headers. The arguments outlive the launch, the kernel writes one word
        // a thread, and the copy, which waits for it, is of the size of both buffers.
        unsafe {
            checked!(library, self.name("cuModuleGetFunction", "hipModuleGetFunction"),
                &raw mut function => *mut GpuHandle, module.0 => GpuHandle, kernel.as_ptr() => *const c_char)?;
            checked!(library, self.name("cuMemAlloc_v2", "hipMalloc"), &raw mut memory => *mut u64, bytes => usize)?;
            let mut arguments: [GpuHandle; 2] = [(&raw mut memory).cast(), (&raw mut seed).cast()];
            checked!(library, self.name("cuLaunchKernel", "hipModuleLaunchKernel"), function => GpuHandle,
                1 => c_uint, 1 => c_uint, 1 => c_uint, THREADS as c_uint => c_uint, 1 => c_uint, 1 => c_uint,
                0 => c_uint, null_mut() => GpuHandle, arguments.as_mut_ptr() => *mut GpuHandle, null_mut() => *mut GpuHandle)?;
            checked!(library, self.name("cuMemcpyDtoH_v2", "hipMemcpyDtoH"),
                out.as_mut_ptr() => *mut u32, memory => u64, bytes => usize)?;
            checked!(library, self.name("cuMemFree_v2", "hipFree"), memory => u64)?;
            checked!(library, self.name("cuModuleUnload", "hipModuleUnload"), module.0 => GpuHandle)?;
        }
        Ok(out)
    }
}
