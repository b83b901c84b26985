//! Asks each CUDA library for its version.

use std::ffi::{c_int, c_void};
use std::path::Path;

use gpufleet_compat::LibraryVersion;
use libloading::Library;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Kind {
    Cudart,
    Cudnn,
    Cublas,
    Cupti,
    Cufft,
    Cusolver,
    Cusparse,
    Nvrtc,
}

impl Kind {
    /// Its name in reports, and in its file between `lib` and `.so`.
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_ascii_lowercase()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) dotted: Option<LibraryVersion>,
    pub(crate) code: Option<u32>,
}

pub(crate) fn probe(kind: Kind, path: &Path) -> Result<Version, String> {
    let calls = Calls(super::open(path)?);
    let (parts, code) = match kind {
        Kind::Cudart => {
            let code = calls.integer("cudaRuntimeGetVersion")?;
            (vec![code / 1000, code % 1000 / 10], Some(code))
        }
        // Before 13 the integer is a counter that several releases share.
        Kind::Cupti => match calls.integer("cuptiGetVersion")? {
            code @ 10_000.. => (vec![code / 10_000, code / 100 % 100, code % 100], Some(code)),
            counter => (Vec::new(), Some(counter)),
        },
        Kind::Cudnn => (calls.properties("cudnnGetProperty")?, calls.cudnn_version()),
        Kind::Cublas => (calls.properties("cublasGetProperty")?, calls.cublas_version()),
        Kind::Cufft => (calls.properties("cufftGetProperty")?, calls.integer("cufftGetVersion").ok()),
        Kind::Cusolver => {
            (calls.properties("cusolverGetProperty")?, calls.integer("cusolverGetVersion").ok())
        }
        // cusparseGetVersion wants a handle, and so a context; this is the formula of CUSPARSE_VERSION.
        Kind::Cusparse => {
            let parts = calls.properties("cusparseGetProperty")?;
            let code: u64 =
                parts.iter().zip([1000, 100, 1]).map(|(part, weight)| u64::from(*part) * weight).sum();
            (parts, code.try_into().ok())
        }
        Kind::Nvrtc => (calls.nvrtc_version()?, None),
    };
    let dotted = parts.iter().map(u32::to_string).collect::<Vec<_>>().join(".").parse().ok();
    Ok(Version { dotted, code })
}

struct Calls(&'static Library);

fn checked(name: &str, status: c_int, value: c_int) -> Result<u32, String> {
    match (status, u32::try_from(value)) {
        (0, Ok(value)) => Ok(value),
        (0, Err(_)) => Err(format!("{name} gave {value}")),
        _ => Err(format!("{name} returned {status}")),
    }
}

impl Calls {
    /// # Safety
    ///
    /// `F` must be the type of the function `name`.
    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        unsafe { self.0.get::<F>(name) }.map(|symbol| *symbol).map_err(|error| super::explain(&error))
    }

    fn integer(&self, name: &str) -> Result<u32, String> {
        let mut value = 0;
        // SAFETY: every name passed here is `status f(int *)` in its header, or takes a `uint32_t *`.
        let status = unsafe { self.function::<unsafe extern "C" fn(*mut c_int) -> c_int>(name)?(&mut value) };
        checked(name, status, value)
    }

    /// Major, minor and patch. The libraries' own integers overflow one field into the next.
    fn properties(&self, name: &str) -> Result<Vec<u32>, String> {
        let property = |which: c_int| {
            let mut value = 0;
            // SAFETY: every `*GetProperty` is `status f(libraryPropertyType, int *)`, with the types 0, 1 and 2.
            let status = unsafe {
                self.function::<unsafe extern "C" fn(c_int, *mut c_int) -> c_int>(name)?(which, &mut value)
            };
            checked(name, status, value)
        };
        (0..3).map(property).collect()
    }

    fn cudnn_version(&self) -> Option<u32> {
        // SAFETY: cudnn.h has `size_t cudnnGetVersion(void)`.
        unsafe { self.function::<unsafe extern "C" fn() -> usize>("cudnnGetVersion").ok()?() }.try_into().ok()
    }

    fn cublas_version(&self) -> Option<u32> {
        type GetVersion = unsafe extern "C" fn(*mut c_void, *mut c_int) -> c_int;
        let (name, mut value) = ("cublasGetVersion_v2", 0);
        // SAFETY: the type is that of cublas_api.h, and the handle may be null.
        let status = unsafe { self.function::<GetVersion>(name).ok()?(std::ptr::null_mut(), &mut value) };
        checked(name, status, value).ok()
    }

    fn nvrtc_version(&self) -> Result<Vec<u32>, String> {
        type GetVersion = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        let (name, mut major, mut minor) = ("nvrtcVersion", 0, 0);
        // SAFETY: the type is that of nvrtc.h, and both pointers are to live integers.
        let status = unsafe { self.function::<GetVersion>(name)?(&mut major, &mut minor) };
        Ok(vec![checked(name, status, major)?, checked(name, status, minor)?])
    }
}
