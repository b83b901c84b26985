//! The CUDA driver API, through cudarc. No context is created, so no GPU memory is taken.

use std::ffi::{c_int, c_uint};
use std::path::Path;

use cudarc::driver::result::device;
use cudarc::driver::sys::CUdevice_attribute::{self, *};
use cudarc::driver::sys::{self, CUdevice};
use gpufleet_compat::{Capability, CudaLevel, Device, GpuCapability, Text, Vendor};
use serde::{Deserialize, Serialize};

use super::loaded::{LoadedLibrary, call};

#[derive(Serialize, Deserialize)]
pub(crate) struct CudaView {
    pub(crate) level: Option<CudaLevel>,
    pub(crate) init_result: u32,
    pub(crate) devices: Vec<Device>,
}

/// cudarc finds libcuda by name, so the caller must have made `libcuda.so` resolve to `path` or to nothing.
pub(crate) fn probe(path: &Path) -> Result<CudaView, String> {
    let library = LoadedLibrary::open(path)?;
    // These two are called directly: a broken driver answers with codes that cudarc's enum lacks, and such a value
    // is undefined behaviour.
    let mut code: c_int = 0;
    // SAFETY: the type is that of cuda.h, and the pointer is to a live integer.
    let version_result = unsafe { call!(library, "cuDriverGetVersion", &raw mut code => *mut c_int) }?;
    let init_result = init_result(path)?;
    let level = CudaLevel::from_driver_code(code.cast_unsigned()).filter(|_| version_result == 0);
    let devices = if init_result == 0 { devices(library)? } else { Vec::new() };
    Ok(CudaView { level, init_result, devices })
}

pub(crate) fn init_result(path: &Path) -> Result<u32, String> {
    let library = LoadedLibrary::open(path)?;
    // SAFETY: the type is that of cuda.h.
    unsafe { call!(library, "cuInit", 0 => c_uint) }
}

fn devices(library: LoadedLibrary) -> Result<Vec<Device>, String> {
    // cudarc panics on a missing symbol, so each is looked up first.
    let needed =
        ["cuDeviceGetCount", "cuDeviceGet", "cuDeviceGetName", "cuDeviceGetAttribute", "cuDeviceTotalMem_v2"];
    if let Some(missing) = needed.into_iter().find(|symbol| !library.has(symbol)) {
        return Err(format!("it has no {missing}"));
    }
    let count =
        device::get_count().map_err(|error| format!("cuDeviceGetCount returned {}", error.0 as u32))?;
    let mut devices = Vec::new();
    for ordinal in 0..count {
        let handle =
            device::get(ordinal).map_err(|error| format!("cuDeviceGet returned {}", error.0 as u32))?;
        devices.push(describe(library, handle));
    }
    Ok(devices)
}

fn describe(library: LoadedLibrary, handle: CUdevice) -> Device {
    let read = |which: CUdevice_attribute| {
        // SAFETY: `handle` came from cuDeviceGet.
        let value = unsafe { device::get_attribute(handle, which) }.ok()?;
        u32::try_from(value).ok()
    };
    let read_three = |[a, b, c]: [CUdevice_attribute; 3]| Some([read(a)?, read(b)?, read(c)?]);
    let major = read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    let minor = read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    let capability = major.zip(minor).and_then(|(major, minor)| Capability::new(major, minor));

    let mut gpu = Device::default();
    gpu.vendor = Some(Vendor::Nvidia);
    gpu.name = device::get_name(handle).ok().map(|name| Text::lossy(&name));
    gpu.capability = capability.map(GpuCapability::Nvidia);
    // Drivers before CUDA 9.2 have no UUIDs.
    if library.has("cuDeviceGetUuid") {
        gpu.uuid = device::get_uuid(handle).ok().map(uuid_text);
    }
    let location = read_three([
        CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID,
        CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
        CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID,
    ]);
    gpu.pci_address =
        location.map(|[domain, bus, slot]| Text::lossy(&format!("{domain:04x}:{bus:02x}:{slot:02x}.0")));
    // SAFETY: `handle` came from cuDeviceGet.
    let memory_bytes = unsafe { device::total_mem(handle) }.ok();
    gpu.memory_mib = memory_bytes.and_then(|bytes| u32::try_from(bytes >> 20).ok());
    gpu.multiprocessors = read(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    gpu.max_threads_per_multiprocessor = read(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
    gpu.max_threads_per_block = read(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    gpu.max_grid = read_three([
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
    ]);
    gpu.warp_size = read(CU_DEVICE_ATTRIBUTE_WARP_SIZE);
    // Before Volta there is nothing to opt into, and the first figure may be 0.
    let with_opt_in = read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    let by_default = read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
    gpu.max_shared_memory_per_block = with_opt_in.max(by_default);
    gpu.integrated = read(CU_DEVICE_ATTRIBUTE_INTEGRATED).map(|flag| flag != 0);
    gpu
}

fn uuid_text(uuid: sys::CUuuid) -> Text {
    // `c_char` is signed on some processors only.
    let bytes = uuid.bytes.map(|byte| byte.to_ne_bytes()[0]);
    Text::lossy(&format!("GPU-{}", uuid::Uuid::from_bytes(bytes)))
}
