//! Tells archives by their first bytes.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ArchiveFormat {
    Ar,
    Zip,
}

impl ArchiveFormat {
    pub(crate) fn of(head: &[u8]) -> Option<Self> {
        const ZIP_MEMBER: &[u8] = b"PK\x03\x04";
        const EMPTY_ZIP: &[u8] = b"PK\x05\x06";
        if head.starts_with(b"!<arch>\n") {
            Some(Self::Ar)
        } else if head.starts_with(ZIP_MEMBER) || head.starts_with(EMPTY_ZIP) {
            Some(Self::Zip)
        } else {
            None
        }
    }
}
