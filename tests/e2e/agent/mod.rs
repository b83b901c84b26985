//! The agent, on hosts made of fake libraries and sysfs trees.

mod container;
mod daemon;
mod drivers;
mod libraries;
mod manual;
mod selftest;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{ProgramOutput, Programs, column, repository, scratch};

pub(crate) const LIBCUDA: &str = "lib/libcuda.so.1";
pub(crate) const NVML: &str = "lib/libnvidia-ml.so.1";
const UNAME: &str = "preload/uname.so";

/// Its folders `first` and `lib` are on the library path, and `bin` on `PATH`.
pub(crate) struct Host(TempDir);

impl Host {
    /// Each library is its path under the host, and the macros that say what it is.
    pub(crate) fn with(libraries: &[(&str, &str)]) -> Self {
        Self::in_folder(scratch(), libraries)
    }

    pub(crate) fn in_folder(folder: TempDir, libraries: &[(&str, &str)]) -> Self {
        let host = Self(folder);
        // An empty library hides any real NVML of the machine that runs the tests.
        let no_nvml = libraries.iter().all(|(path, _)| *path != NVML).then_some((NVML, ""));
        for (path, macros) in libraries.iter().chain(&no_nvml) {
            host.install(path, macros);
        }
        host
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    /// The path, with its folder made.
    fn place(&self, path: &str) -> PathBuf {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        self.path(path)
    }

    fn install(&self, path: &str, macros: &str) {
        let source = match path {
            _ if macros.contains("INIT=") => "cuda.c",
            NVML => "nvml.c",
            UNAME => "uname.c",
            _ => "library.c",
        };
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-o"]).arg(self.path("new"));
        cc.arg(repository().join("tests/fixtures/fakes").join(source));
        ProgramOutput::of(cc.args(macros.split_whitespace().map(|name| format!("-D{name}")))).expect(0, "");
        std::fs::rename(self.path("new"), self.place(path)).unwrap();
    }

    pub(crate) fn write(&self, path: &str, text: &str) -> &Self {
        std::fs::write(self.place(path), text).unwrap();
        self
    }

    pub(crate) fn link(&self, path: &str, target: impl AsRef<Path>) -> &Self {
        std::os::unix::fs::symlink(target, self.place(path)).unwrap();
        self
    }

    fn set_mode(&self, path: &str, mode: u32) {
        std::fs::set_permissions(self.path(path), PermissionsExt::from_mode(mode)).unwrap();
    }

    /// Loads NVIDIA's kernel module, and puts `gpus` on the bus.
    pub(crate) fn boot(self, version: &str, gpus: u8) -> Self {
        self.write(
            "proc/driver/nvidia/version",
            &format!("NVRM version: NVIDIA UNIX x86_64 Kernel Module  {version}  Sun"),
        );
        (1..=gpus).for_each(|bus| self.plug(bus, "0x20b0"));
        self
    }

    fn plug(&self, bus: u8, device: &str) {
        for (name, value) in [("vendor", "0x10de"), ("class", "0x030200"), ("device", device)] {
            self.write(&format!("sys/bus/pci/devices/0000:{bus:02x}:00.0/{name}"), value);
        }
    }

    /// Hides the name, the kernel and the processor of the machine that runs the tests.
    pub(crate) fn named(self, hostname: &str) -> Self {
        self.install(UNAME, &format!("HOSTNAME=\"{hostname}\""));
        self
    }

    pub(crate) fn agent(&self) -> Command {
        self.agent_of(&Programs::current())
    }

    pub(crate) fn agent_of(&self, programs: &Programs) -> Command {
        let mut agent = programs.command("gpufleet-agent");
        if self.path(UNAME).exists() {
            agent.env("LD_PRELOAD", self.path(UNAME));
        }
        let folders = std::env::join_paths([self.path("first"), self.path("lib")]).unwrap();
        agent
            .env("LD_LIBRARY_PATH", folders)
            .env("PATH", self.path("bin"))
            .env("GPUFLEET_HOST_ROOT", self.0.path());
        agent.env("FAKE_LOG", self.path("log")).current_dir(self.0.path());
        agent
    }

    /// How often the fake driver has logged `event`.
    fn count(&self, event: &str) -> usize {
        std::fs::read_to_string(self.path("log"))
            .unwrap_or_default()
            .lines()
            .filter(|line| *line == event)
            .count()
    }

    fn probe(&self, arguments: &[&str]) -> Value {
        self.own(&ProgramOutput::of(self.agent().args(["probe", "--json"]).args(arguments)).expect(0, ""))
    }

    /// With paths that begin at the host, and without what the real machine adds: its own libraries, and the lack
    /// of NVML.
    fn own(&self, outcome: &ProgramOutput) -> Value {
        let root = self.0.path().to_str().unwrap();
        let mut report = outcome.json();
        let is_own = |item: &Value| {
            let is_under_root = item["path"].as_str().is_none_or(|path| path.starts_with(root));
            let message = item["message"].as_str().unwrap_or_default();
            is_under_root && !message.starts_with("Cannot read NVML")
        };
        for list in ["libraries", "compilers", "problems"] {
            if let Some(Value::Array(items)) = report.get_mut(list) {
                items.retain(is_own);
            }
        }
        serde_json::from_str(&report.to_string().replace(root, "")).unwrap()
    }
}

fn codes(report: &Value) -> Value {
    column(&report["problems"], "code")
}

/// Asserts that the first problem's message and fix together hold each of `words`.
#[track_caller]
fn says(report: &Value, words: &[&str]) {
    let text = format!("{} {}", report["problems"][0]["message"], report["problems"][0]["fix"]);
    assert!(words.iter().all(|word| text.contains(word)), "{text} lacks one of {words:?}");
}
