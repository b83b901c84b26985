//! The data directory: its lock, its owner and its first initialization.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use nix::unistd::{Uid, User};

/// The superuser that `initdb` makes.
pub(super) const ROLE: &str = "gpufleet";
const NOBODY: Account = Account { uid: 65534, gid: 65534 };

/// Whom Postgres runs as when the server is root, since it refuses to be.
#[derive(Clone, Copy)]
struct Account {
    uid: u32,
    gid: u32,
}

pub(super) struct DataDir {
    path: PathBuf,
    account: Option<Account>,
    _lock: File,
}

impl DataDir {
    /// Makes the directory if need be, and keeps other servers out of it.
    pub(super) fn lock(path: Option<PathBuf>) -> anyhow::Result<Self> {
        let is_root = Uid::effective().is_root();
        let path = match path {
            Some(path) => path,
            None => default_path(is_root)?,
        };
        let cannot_use = format!("cannot use {} as the data directory", path.display());
        fs::create_dir_all(&path).context(cannot_use.clone())?;
        let path = path.canonicalize().context(cannot_use.clone())?;
        let lock = File::create(path.join("server.lock")).context(cannot_use.clone())?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("{cannot_use}: another gpufleet-server is using it"),
            result => result.context(cannot_use)?,
        }
        let mut dir = Self { path, account: None, _lock: lock };
        if is_root {
            let account = account(&dir.cluster());
            dir.open_to(account)?;
            dir.account = Some(account);
        }
        Ok(dir)
    }

    pub(super) fn cluster(&self) -> PathBuf {
        self.path.join("postgres")
    }

    pub(super) fn log(&self) -> PathBuf {
        self.path.join("postgres.log")
    }

    pub(super) fn open_log(&self) -> anyhow::Result<File> {
        let log = File::options().create(true).append(true).open(self.log());
        log.with_context(|| format!("cannot write {}", self.log().display()))
    }

    /// Empty if there is none.
    pub(super) fn last_logged_error(&self) -> String {
        let log = fs::read(self.log()).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        log.lines().rfind(|line| !line.contains("LOG:")).unwrap_or_default().to_owned()
    }

    /// The Postgres that wrote the data; `None` before the first start.
    pub(super) fn major(&self) -> anyhow::Result<Option<u32>> {
        let file = self.cluster().join("PG_VERSION");
        let text = match fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text.unwrap_or_default(),
        };
        let major = text.trim().parse().ok().with_context(|| format!("cannot read {}", file.display()))?;
        Ok(Some(major))
    }

    /// A Postgres program, as the data's owner and free of the caller's `PG*` settings.
    pub(super) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let kept = std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH");
        command.env_clear().envs(kept).current_dir("/").stdin(Stdio::null()).stdout(Stdio::null());
        if let Some(Account { uid, gid }) = self.account {
            command.uid(uid).gid(gid);
        }
        command
    }

    /// Runs `initdb` unless there is a cluster. It gets its name only when whole, so an interrupted start is harmless.
    pub(super) fn initialize(&self, bin: &Path) -> anyhow::Result<()> {
        if self.major()?.is_some() {
            return Ok(());
        }
        let staging = self.path.join("postgres.new");
        if staging.exists() {
            fs::remove_dir_all(&staging)?;
        }
        fs::DirBuilder::new().mode(0o700).create(&staging)?;
        if let Some(Account { uid, gid }) = self.account {
            std::os::unix::fs::chown(&staging, Some(uid), Some(gid))?;
        }
        let initdb = bin.join("initdb");
        let mut command = self.command(&initdb);
        command.arg("-D").arg(&staging).args(["-U", ROLE, "--auth=trust", "--encoding=UTF8", "--locale=C"]);
        let output = command.output().with_context(|| format!("cannot run {}", initdb.display()))?;
        ensure!(output.status.success(), "initdb failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        fs::rename(&staging, self.cluster())
            .with_context(|| format!("cannot make {}", self.cluster().display()))?;
        Ok(File::open(&self.path)?.sync_all()?)
    }

    /// Lets `account` pass through the directory, which `mktemp -d` does not. Its parents are not ours to change.
    fn open_to(&self, account: Account) -> anyhow::Result<()> {
        for dir in self.path.ancestors() {
            let metadata = dir.metadata()?;
            let enter = match (metadata.uid() == account.uid, metadata.gid() == account.gid) {
                (true, _) => 0o100,
                (_, true) => 0o010,
                _ => 0o001,
            };
            if metadata.mode() & enter == 0 {
                let is_a_home = std::env::home_dir().is_some_and(|home| home == dir);
                ensure!(
                    dir == self.path && !is_a_home,
                    "Postgres cannot run as root, and other users cannot enter {}; choose another --data-dir, such \
                     as /var/lib/gpufleet",
                    dir.display()
                );
                fs::set_permissions(dir, Permissions::from_mode(metadata.mode() | enter))?;
            }
        }
        Ok(())
    }
}

fn default_path(is_root: bool) -> anyhow::Result<PathBuf> {
    if is_root {
        return Ok("/var/lib/gpufleet".into());
    }
    Ok(dirs::data_dir().context("there is no home directory; give --data-dir")?.join("gpufleet"))
}

/// The owner of existing data, else `postgres`, else `nobody`.
fn account(cluster: &Path) -> Account {
    if let Ok(metadata) = cluster.metadata()
        && metadata.uid() != 0
    {
        return Account { uid: metadata.uid(), gid: metadata.gid() };
    }
    let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten());
    user.map_or(NOBODY, |user| Account { uid: user.uid.as_raw(), gid: user.gid.as_raw() })
}
