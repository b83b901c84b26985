//! Finds the machine's `initdb` and `postgres`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::anyhow;

use crate::store::OLDEST_POSTGRES;

/// The folder of the binaries: of exactly `major` for existing data, else the first on PATH or the newest installed.
pub(super) fn find(major: Option<u32>) -> anyhow::Result<PathBuf> {
    let suits = |found: u32| major.map_or(found >= OLDEST_POSTGRES, |major| found == major);
    let usable = |dir: PathBuf| {
        let found = version(&dir)?;
        suits(found).then_some((found, dir))
    };
    let on_path = std::env::var_os("PATH").and_then(|path| std::env::split_paths(&path).find_map(usable));
    let newest_packaged = || packaged().filter_map(usable).max();
    let (_, dir) = on_path.or_else(newest_packaged).ok_or_else(|| not_installed(major))?;
    Ok(std::path::absolute(dir)?)
}

fn not_installed(major: Option<u32>) -> anyhow::Error {
    match major {
        Some(major) => anyhow!(
            "the data is from Postgres {major}, which is not installed; run `sudo apt-get install postgresql-{major}` \
             or `sudo dnf install postgresql{major}-server`, or put its bin folder on PATH"
        ),
        None => anyhow!(
            "no Postgres {OLDEST_POSTGRES} or later is installed; run `sudo apt-get install postgresql` or \
             `sudo dnf install postgresql-server`, or set DATABASE_URL"
        ),
    }
}

/// Where Debian's and the Postgres project's packages put them, off PATH.
fn packaged() -> impl Iterator<Item = PathBuf> {
    let folders = entries("/usr/lib/postgresql", "").chain(entries("/usr", "pgsql-"));
    folders.map(|folder| folder.join("bin"))
}

fn entries(parent: &'static str, prefix: &'static str) -> impl Iterator<Item = PathBuf> {
    let readable = std::fs::read_dir(parent).into_iter().flatten().flatten();
    readable
        .filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
}

/// The major in "postgres (PostgreSQL) 15.18 (Debian 15.18-0)".
fn version(dir: &Path) -> Option<u32> {
    if !dir.join("initdb").is_file() {
        return None;
    }
    let output = Command::new(dir.join("postgres")).arg("--version").output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let first_number = text.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?;
    first_number.parse().ok()
}
