//! One run-time compiler interface over NVRTC and hipRTC, whose calls and first twelve result codes correspond.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::fmt::{self, Display};
use std::path::Path;
use std::ptr::{null, null_mut};

use gpufleet_compat::internal::ReportedLibrary;
use gpufleet_compat::{AnyTarget, Target, Vendor};

use super::loaded::{LoadedLibrary, call, checked, read_integer, read_major_and_minor};
use super::version::Version;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RtcFlavour {
    Nvrtc,
    Hiprtc,
}

impl RtcFlavour {
    pub(crate) fn of(library: ReportedLibrary) -> Self {
        if library.vendor() == Vendor::Amd { Self::Hiprtc } else { Self::Nvrtc }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum RtcError {
    OutOfMemory,
    ProgramCreationFailure,
    InvalidInput,
    InvalidProgram,
    InvalidOption,
    Compilation,
    BuiltinOperationFailure,
    NoNameExpressionsAfterCompilation,
    NoLoweredNamesBeforeCompilation,
    NameExpressionNotValid,
    Internal,
    /// Past these the two libraries' numbers mean different things.
    Other(u32),
    /// The library, or one of its functions, is missing.
    Unavailable(String),
}

impl RtcError {
    /// In the order of their codes, from 1.
    const SHARED: [(Self, &str); 11] = [
        (Self::OutOfMemory, "out of memory"),
        (Self::ProgramCreationFailure, "the program could not be created"),
        (Self::InvalidInput, "invalid input"),
        (Self::InvalidProgram, "invalid program"),
        (Self::InvalidOption, "invalid option"),
        (Self::Compilation, "the source does not compile"),
        (Self::BuiltinOperationFailure, "the compiler's built-in library is missing or broken"),
        (Self::NoNameExpressionsAfterCompilation, "a name expression was added after compiling"),
        (Self::NoLoweredNamesBeforeCompilation, "a lowered name was asked for before compiling"),
        (Self::NameExpressionNotValid, "the name expression is not valid"),
        (Self::Internal, "internal error"),
    ];

    fn check(code: u32) -> Result<(), Self> {
        let Some(index) = code.checked_sub(1) else { return Ok(()) };
        match Self::SHARED.get(index as usize) {
            Some((error, _)) => Err(error.clone()),
            None => Err(Self::Other(code)),
        }
    }

    /// The `nvrtcResult` or `hiprtcResult`; `None` if no call returned.
    pub(crate) fn code(&self) -> Option<u32> {
        if let Self::Other(code) = self {
            return Some(*code);
        }
        let index = Self::SHARED.iter().position(|(error, _)| error == self)?;
        u32::try_from(index + 1).ok()
    }
}

impl Display for RtcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Unavailable(cause) = self {
            return f.write_str(cause);
        }
        let shared = Self::SHARED.into_iter().find(|(error, _)| error == self);
        let meaning = shared.map_or("error", |(_, text)| text);
        write!(f, "{meaning} (result {})", self.code().unwrap_or_default())
    }
}

/// Calls `nvrtcNAME` or `hiprtcNAME`.
macro_rules! rtc_call {
    ($rtc:expr, $name:expr $(, $argument:expr => $type:ty)* $(,)?) => {{
        let prefix = if $rtc.flavour == RtcFlavour::Nvrtc { "nvrtc" } else { "hiprtc" };
        call!($rtc.library, &format!("{prefix}{}", $name) $(, $argument => $type)*)
            .map_err(RtcError::Unavailable)
            .and_then(RtcError::check)
    }};
}

fn c_string(text: impl Into<Vec<u8>>) -> Result<CString, RtcError> {
    CString::new(text).map_err(|_| RtcError::InvalidInput)
}

pub(crate) struct Rtc<'a> {
    flavour: RtcFlavour,
    library: LoadedLibrary,
    path: &'a Path,
}

impl<'a> Rtc<'a> {
    pub(crate) fn open(flavour: RtcFlavour, path: &'a Path) -> Result<Self, RtcError> {
        let library = LoadedLibrary::open(path).map_err(RtcError::Unavailable)?;
        Ok(Self { flavour, library, path })
    }

    pub(crate) fn version(&self) -> Result<Version, RtcError> {
        let version = match self.flavour {
            RtcFlavour::Nvrtc => {
                read_major_and_minor(self.library, "nvrtcVersion").map(|parts| Version::new(&parts, None))
            }
            RtcFlavour::Hiprtc => self.hip_runtime_version(),
        };
        version.map_err(RtcError::Unavailable)
    }

    /// `hiprtcVersion` is a constant on AMD, so hipRTC's version is that of the runtime beside it.
    fn hip_runtime_version(&self) -> Result<Version, String> {
        let own_name = self.path.file_name().and_then(OsStr::to_str).unwrap_or_default();
        let runtime_name =
            own_name.replace(&ReportedLibrary::Hiprtc.file_name(), &ReportedLibrary::Hip.file_name());
        let runtime = LoadedLibrary::open(&self.path.with_file_name(runtime_name))?;
        let code = read_integer(runtime, "hipRuntimeGetVersion")?;
        Ok(Version::from_code(ReportedLibrary::Hiprtc, code))
    }

    /// The targets that it can name; empty for hipRTC and NVRTC before 11.2, which do not tell.
    pub(crate) fn targets(&self) -> Vec<Target> {
        let Ok(count @ ..=256) = read_integer(self.library, "nvrtcGetNumSupportedArchs") else {
            return Vec::new();
        };
        let mut numbers: Vec<c_int> = vec![0; count as usize];
        // SAFETY: the type is that of nvrtc.h, and the list has the length that the library asked for.
        unsafe { checked!(self.library, "nvrtcGetSupportedArchs", numbers.as_mut_ptr() => *mut c_int) }.ok();
        numbers.iter().filter_map(|number| format!("sm_{number}").parse().ok()).collect()
    }

    pub(crate) fn create(&self, source: &[u8], name: &str) -> Result<RtcProgram<'_>, RtcError> {
        let source = c_string(source)?;
        let name = c_string(name)?;
        let mut handle = null_mut();
        // SAFETY: the type is that of both headers. The strings outlive the call, and there are no headers to list.
        unsafe {
            rtc_call!(self, "CreateProgram", &raw mut handle => *mut ProgramHandle,
                source.as_ptr() => *const c_char, name.as_ptr() => *const c_char,
                0 => c_int, null() => *const *const c_char, null() => *const *const c_char)
        }?;
        Ok(RtcProgram { rtc: self, handle })
    }
}

type ProgramHandle = *mut c_void;

/// Destroyed when dropped.
pub(crate) struct RtcProgram<'a> {
    rtc: &'a Rtc<'a>,
    handle: ProgramHandle,
}

impl RtcProgram<'_> {
    /// Asks for a template's instance, or another mangled name, before compiling.
    pub(crate) fn add_name_expression(&mut self, expression: &str) -> Result<(), RtcError> {
        let text = c_string(expression)?;
        // SAFETY: the type is that of both headers, the program is live, and the library copies the string.
        unsafe {
            rtc_call!(self.rtc, "AddNameExpression", self.handle => ProgramHandle, text.as_ptr() => *const c_char)
        }
    }

    pub(crate) fn compile(&mut self, target: &AnyTarget, options: &[String]) -> Result<(), RtcError> {
        let flag =
            if self.rtc.flavour == RtcFlavour::Nvrtc { "--gpu-architecture" } else { "--offload-arch" };
        let options = std::iter::once(format!("{flag}={target}")).chain(options.iter().cloned());
        let options = options.map(c_string).collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let count = c_int::try_from(pointers.len()).map_err(|_| RtcError::InvalidInput)?;
        // SAFETY: the type is that of both headers, the program is live, and `options` outlives the call.
        unsafe {
            rtc_call!(self.rtc, "CompileProgram", self.handle => ProgramHandle, count => c_int,
                pointers.as_ptr() => *const *const c_char)
        }
    }

    /// The symbol that an added expression became.
    pub(crate) fn lowered_name(&self, expression: &str) -> Result<String, RtcError> {
        let text = c_string(expression)?;
        let mut lowered = null();
        // SAFETY: the type is that of both headers, and the program is live.
        unsafe {
            rtc_call!(self.rtc, "GetLoweredName", self.handle => ProgramHandle, text.as_ptr() => *const c_char,
                &raw mut lowered => *mut *const c_char)
        }?;
        if lowered.is_null() {
            return Err(RtcError::NameExpressionNotValid);
        }
        // SAFETY: the library gave a terminated string, which lives as long as the program.
        let lowered = unsafe { CStr::from_ptr(lowered) };
        Ok(lowered.to_string_lossy().into_owned())
    }

    pub(crate) fn log(&self) -> Result<String, RtcError> {
        let bytes = self.output("ProgramLog")?;
        let log = String::from_utf8_lossy(&bytes);
        Ok(log.trim_end_matches('\0').trim().to_owned())
    }

    /// A cubin, PTX without its terminator, or an AMD code object, as `target` is.
    pub(crate) fn code(&self, target: &AnyTarget) -> Result<Vec<u8>, RtcError> {
        match target {
            AnyTarget::Cubin(_) => self.output("CUBIN"),
            AnyTarget::Ptx(_) => {
                let terminated = self.output("PTX")?;
                Ok(terminated.into_iter().take_while(|byte| *byte != 0).collect())
            }
            _ => self.output("Code"),
        }
    }

    fn output(&self, what: &str) -> Result<Vec<u8>, RtcError> {
        let mut size = 0;
        // SAFETY: each `Get*Size` takes the program and a `size_t *`.
        unsafe {
            rtc_call!(self.rtc, format!("Get{what}Size"), self.handle => ProgramHandle, &raw mut size => *mut usize)
        }?;
        let mut bytes = vec![0; size];
        if size > 0 {
            // SAFETY: each `Get*` takes the program and a buffer of the size that it has just told.
            unsafe {
                rtc_call!(self.rtc, format!("Get{what}"), self.handle => ProgramHandle, bytes.as_mut_ptr() => *mut u8)
            }?;
        }
        Ok(bytes)
    }
}

impl Drop for RtcProgram<'_> {
    fn drop(&mut self) {
        // SAFETY: the type is that of both headers, and the handle is not used again.
        unsafe { rtc_call!(self.rtc, "DestroyProgram", &raw mut self.handle => *mut ProgramHandle) }.ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_result_code_maps_to_an_error_and_back() {
        assert_eq!(RtcError::check(0), Ok(()));
        assert_eq!(RtcError::check(6), Err(RtcError::Compilation));
        assert_eq!(RtcError::check(11), Err(RtcError::Internal));
        assert_eq!(RtcError::check(12), Err(RtcError::Other(12)));
        for code in (1..=20).chain([100, u32::MAX]) {
            assert_eq!(RtcError::check(code).unwrap_err().code(), Some(code));
        }
    }
}
