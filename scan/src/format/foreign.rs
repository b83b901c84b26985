//! Says what a file is, when it is of no format that is read.

use memchr::memmem;

use super::ptx;
use crate::scan::SkipReason;

/// What a file is, if it is one that toolchains rightly put under the name of an object or a library.
pub(crate) fn stand_in(data: &[u8]) -> Option<SkipReason> {
    if data.starts_with(b"!<thin>\n") {
        Some(SkipReason::ThinArchive)
    } else if data.starts_with(b"BC\xc0\xde") {
        Some(SkipReason::LlvmBitcode)
    } else if is_linker_script(data) {
        Some(SkipReason::LinkerScript)
    } else {
        None
    }
}

fn is_linker_script(data: &[u8]) -> bool {
    let is_short_text = data.len() < 4096 && data.is_ascii();
    // PTX may have these words in its names and comments.
    is_short_text && !ptx::begins(data) && (has_command(data, "INPUT") || has_command(data, "GROUP"))
}

fn has_command(script: &[u8], command: &str) -> bool {
    memmem::find_iter(script, command).any(|start| {
        let rest = &script[start + command.len()..];
        rest.trim_ascii_start().starts_with(b"(")
    })
}

/// What follows "it is" when the file is refused.
pub(super) fn describe(data: &[u8]) -> String {
    let description = match data {
        [] => "empty",
        [b'M', b'Z', ..] => "a Windows program; only Linux binaries are read",
        [0xcf, 0xfa, 0xed, 0xfe, ..] => "a macOS program; only Linux binaries are read",
        // gzip, zstd and xz.
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', ..] => {
            "compressed, and not a tar archive; unpack it"
        }
        [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            "text with a byte-order mark, which no PTX may have; save it as ASCII"
        }
        _ if data.starts_with(b"version https://git-lfs") => "a Git LFS pointer; fetch the file itself",
        _ if let Some(reason) = stand_in(data) => return reason.to_string(),
        _ => {
            "not a built file: an executable, library, object, wheel, fatbin, cubin, PTX file or offload bundle"
        }
    };
    description.to_owned()
}
