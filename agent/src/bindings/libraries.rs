//! Asks each library for its version.

use std::ffi::{c_int, c_void};
use std::path::Path;

use gpufleet_compat::Target;
use gpufleet_compat::internal::ReportedLibrary;
use serde::{Deserialize, Serialize};

use super::loaded::{LoadedLibrary, checked, read_integer, read_major_and_minor};
use super::rtc::{Rtc, RtcError, RtcFlavour};
use super::version::Version;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum VersionReply {
    /// With the targets that it can name, if it is NVRTC.
    Told(Version, Vec<Target>),
    /// It loads but does not tell, as some do without a driver.
    Silent(String),
    Unloadable(String),
}

pub(crate) fn probe(id: ReportedLibrary, path: &Path) -> VersionReply {
    let library = match LoadedLibrary::open(path) {
        Ok(library) => library,
        Err(cause) => return VersionReply::Unloadable(cause),
    };
    let of_code = |function| read_integer(library, function).map(|code| Version::from_code(id, code));
    let of_properties =
        |function, code| properties(library, function).map(|parts| Version::new(&parts, code));
    let integer = |function| read_integer(library, function).ok();
    let version = match id {
        ReportedLibrary::Cudart => of_code("cudaRuntimeGetVersion"),
        ReportedLibrary::Cupti => of_code("cuptiGetVersion"),
        ReportedLibrary::Nccl => of_code("ncclGetVersion"),
        ReportedLibrary::Hip => of_code("hipRuntimeGetVersion"),
        ReportedLibrary::Cudnn => of_properties("cudnnGetProperty", size(library, "cudnnGetVersion")),
        ReportedLibrary::Cublas => of_properties("cublasGetProperty", cublas_code(library)),
        ReportedLibrary::Cublaslt => {
            of_properties("cublasLtGetProperty", size(library, "cublasLtGetVersion"))
        }
        ReportedLibrary::Cufft => of_properties("cufftGetProperty", integer("cufftGetVersion")),
        ReportedLibrary::Cusolver => of_properties("cusolverGetProperty", integer("cusolverGetVersion")),
        ReportedLibrary::Cusparse => cusparse_version(library),
        ReportedLibrary::Nvjitlink => {
            read_major_and_minor(library, "nvJitLinkVersion").map(|parts| Version::new(&parts, None))
        }
        ReportedLibrary::Nvrtc | ReportedLibrary::Hiprtc => {
            return probe_compiler(id, path).unwrap_or_else(|error| VersionReply::Silent(error.to_string()));
        }
    };
    match version {
        Ok(version) => VersionReply::Told(version, Vec::new()),
        Err(cause) => VersionReply::Silent(cause),
    }
}

fn probe_compiler(id: ReportedLibrary, path: &Path) -> Result<VersionReply, RtcError> {
    let rtc = Rtc::open(RtcFlavour::of(id), path)?;
    let targets = rtc.targets();
    let version = rtc.version()?;
    Ok(VersionReply::Told(version, targets))
}

/// Major, minor and patch. The libraries' own integers overflow one field into the next.
fn properties(library: LoadedLibrary, name: &str) -> Result<Vec<u32>, String> {
    let property = |which| {
        let mut value: c_int = 0;
        // SAFETY: every `*GetProperty` is `status f(libraryPropertyType, int *)`, with the types 0, 1 and 2.
        unsafe { checked!(library, name, which => c_int, &raw mut value => *mut c_int) }?;
        value.try_into().map_err(|_| format!("{name} gave {value}"))
    };
    (0..3).map(property).collect()
}

fn size(library: LoadedLibrary, name: &str) -> Option<u32> {
    // SAFETY: every name passed here is `size_t f(void)` in its header.
    let size = unsafe {
        let function = library.function::<unsafe extern "C" fn() -> usize>(name).ok()?;
        function()
    };
    size.try_into().ok()
}

fn cublas_code(library: LoadedLibrary) -> Option<u32> {
    let no_handle = std::ptr::null_mut();
    let mut value = 0;
    // SAFETY: the type is that of cublas_api.h, and the handle may be null.
    let status = unsafe {
        checked!(library, "cublasGetVersion_v2", no_handle => *mut c_void, &raw mut value => *mut c_int)
    };
    status.ok()?;
    value.try_into().ok()
}

/// cusparseGetVersion wants a handle, and so a context. The code follows the formula of CUSPARSE_VERSION instead.
fn cusparse_version(library: LoadedLibrary) -> Result<Version, String> {
    let parts = properties(library, "cusparseGetProperty")?;
    let weighted = parts.iter().zip([1000, 100, 1]).map(|(part, weight)| u64::from(*part) * weight);
    let code: u64 = weighted.sum();
    Ok(Version::new(&parts, code.try_into().ok()))
}
