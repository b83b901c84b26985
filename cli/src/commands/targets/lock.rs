//! Lock files. They hold only what changes a build, so they stay the same while nodes come and go.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use gpufleet_compat::{Outline, Plan};
use serde::{Deserialize, Serialize};

use crate::files::read_json;
use crate::output;
use crate::wording::with_flags;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(expecting = "a lock file")]
struct LockFile {
    lock_version: u32,
    digest: String,
    #[serde(flatten)]
    outline: Outline,
}

/// The one field that the lock files of every release have.
#[derive(Deserialize)]
#[serde(expecting = "a lock file")]
struct LockVersion {
    lock_version: u32,
}

fn check_version(file: &Path) -> anyhow::Result<()> {
    let LockVersion { lock_version } = read_json(file)?;
    ensure!(lock_version <= VERSION, "{} is from a newer gpufleet; upgrade this one", file.display());
    Ok(())
}

pub(super) fn write(file: &Path, plan: &Plan) -> anyhow::Result<()> {
    if file.metadata().is_ok_and(|existing| existing.len() > 0 || !existing.is_file()) {
        check_version(file)
            .context("--lock replaces only a lock file that it can read; delete this one to start again")?;
    }
    let lock = LockFile { lock_version: VERSION, digest: plan.digest.clone(), outline: plan.outline() };
    replace(file, &output::json(&lock)?).with_context(|| format!("cannot write {}", file.display()))
}

/// Through a link, the file that it points to is replaced; and never by half a file.
fn replace(file: &Path, content: &str) -> anyhow::Result<()> {
    let file = file.canonicalize().or_else(|_| std::path::absolute(file))?;
    let folder = file.parent().unwrap_or(&file);
    let mut new = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    new.write_all(content.as_bytes())?;
    new.persist(&file)?;
    Ok(())
}

/// Whether the lock file still describes `plan`. If not, the difference goes to standard error.
pub(super) fn compare(file: Option<&Path>, plan: &Plan) -> anyhow::Result<bool> {
    let file = file.unwrap_or(Path::new("gpufleet.lock"));
    ensure!(file.exists(), "there is no lock file {0}; write it with --lock {0}", file.display());
    check_version(file)?;
    let lock: LockFile = read_json(file)?;
    let outline = plan.outline();
    // A word that the server did not just use is a typing error.
    if let Some(word) = lock.outline.unrecognized_words().difference(&outline.unrecognized_words()).next() {
        bail!(
            "{}: {word:?} is not a known vendor or target; correct it, or write the file again with --lock",
            file.display()
        );
    }
    // The content is compared, not the digest, which a later release may compute from more fields.
    let locked = lock.outline.facts();
    let needed = outline.facts();
    if locked == needed {
        return Ok(true);
    }
    output::note(format!("the fleet needs another build than {} holds:", file.display()));
    for fact in locked.difference(&needed) {
        output::note(format!("- {fact}"));
    }
    for fact in needed.difference(&locked) {
        output::note(format!("+ {fact}"));
    }
    for finding in &plan.uncovered {
        output::note(format!("not covered: {}", with_flags(&finding.phrase())));
    }
    output::note("to accept it, run again with --lock and without --locked");
    Ok(false)
}
