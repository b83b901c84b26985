//! Opens a shared library, and calls its functions by name.

use std::error::Error;
use std::ffi::{c_int, c_uint};
use std::path::Path;

use libloading::Library;

/// A library that stays open for the rest of the process: some crash when they are unloaded.
#[derive(Clone, Copy)]
pub(super) struct LoadedLibrary(&'static Library);

impl LoadedLibrary {
    pub(super) fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: opening runs the library's initializers. It is a file that this host's programs load, and a crash
        // ends only this child.
        let library = unsafe { Library::new(path) }.map_err(|error| explain(&error))?;
        Ok(Self(Box::leak(Box::new(library))))
    }

    /// # Safety
    ///
    /// `F` must be the type of the function `name`.
    pub(super) unsafe fn function<F: Copy>(self, name: &str) -> Result<F, String> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        let symbol = unsafe { self.0.get::<F>(name) }.map_err(|error| explain(&error))?;
        Ok(*symbol)
    }

    pub(super) fn has(self, name: &str) -> bool {
        // SAFETY: the address is never used.
        unsafe { self.function::<*const ()>(name) }.is_ok()
    }
}

/// libloading keeps the loader's own message in the error's source.
fn explain(error: &libloading::Error) -> String {
    error.source().map_or_else(|| error.to_string(), ToString::to_string)
}

/// Calls a function that returns a status, given each argument and its C type. The error is a missing function.
macro_rules! call {
    ($library:expr, $name:expr $(, $argument:expr => $type:ty)* $(,)?) => {
        $library
            .function::<unsafe extern "C" fn($($type),*) -> std::ffi::c_uint>($name)
            .map(|function| function($($argument),*))
    };
}

/// As `call`, with any status but 0 an error too.
macro_rules! checked {
    ($library:expr, $name:expr $(, $argument:expr => $type:ty)* $(,)?) => {{
        let name: &str = $name;
        $crate::bindings::loaded::call!($library, name $(, $argument => $type)*).and_then(|status| match status {
            0 => Ok(()),
            _ => Err(format!("{name} returned {status}")),
        })
    }};
}

pub(super) use {call, checked};

/// Calls a function that writes one integer.
pub(super) fn read_integer(library: LoadedLibrary, name: &str) -> Result<u32, String> {
    let mut value: c_int = 0;
    // SAFETY: every name passed here is `status f(int *)` in its header, or takes a `uint32_t *`.
    unsafe { checked!(library, name, &raw mut value => *mut c_int) }?;
    value.try_into().map_err(|_| format!("{name} gave {value}"))
}

/// Calls a function that writes a major and a minor version.
pub(super) fn read_major_and_minor(library: LoadedLibrary, name: &str) -> Result<[u32; 2], String> {
    let mut major = 0;
    let mut minor = 0;
    // SAFETY: every name passed here takes two pointers to 32-bit integers, and both are to live ones.
    unsafe { checked!(library, name, &raw mut major => *mut c_uint, &raw mut minor => *mut c_uint) }?;
    Ok([major, minor])
}
