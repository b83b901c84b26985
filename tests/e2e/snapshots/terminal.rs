//! Runs a program among the fixtures, and compares its exit status and output with a snapshot.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use insta_cmd::assert_cmd_snapshot;
use tempfile::TempDir;

use crate::harness::{ProgramOutput, Server, command, read_json, repository, scratch, write_script};

/// What a terminal's folder holds, and where each comes from.
const FILES: [(&str, &str); 5] = [
    ("fleet.json", "examples/fleet.json"),
    ("troubled.json", "tests/fixtures/troubled-fleet.json"),
    ("awkward.json", "tests/fixtures/awkward-fleet.json"),
    ("built", "tests/fixtures/built"),
    ("import", "tests/fixtures/import"),
];

pub(super) struct Terminal {
    folder: TempDir,
    /// A script that sets the program's variables. A snapshot's header lists the variables that a command is given,
    /// and their ports and paths are the machine's.
    launcher: PathBuf,
    settings: insta::Settings,
}

impl Terminal {
    /// `topic` is the folder of the snapshots. `program` brings its variables, and no arguments.
    pub(super) fn new(topic: &str, program: &Command) -> Self {
        let folder = scratch();
        for (name, source) in FILES {
            std::os::unix::fs::symlink(repository().join(source), folder.path().join(name)).unwrap();
        }
        let launcher = folder.path().join(Path::new(program.get_program()).file_name().unwrap());
        write_script(&launcher, &shell_line(program));

        let mut settings = insta::Settings::clone_current();
        settings.set_snapshot_path(Path::new("output").join(topic));
        settings.set_prepend_module_to_snapshot(false);
        settings.add_filter(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", "[TIME]");
        settings.add_filter(r"/tmp/\.tmp\w+", "[TMP]");
        Self { folder, launcher, settings }
    }

    /// The command, for lines that need no server.
    pub(super) fn offline(topic: &str) -> Self {
        Self::new(topic, &command("gpufleet"))
    }

    pub(super) fn online(topic: &str, server: &Server) -> Self {
        let terminal = Self::new(topic, command("gpufleet").env("GPUFLEET_SERVER", &server.url));
        terminal.hiding(r"127\.0\.0\.1:\d+", "[SERVER]")
    }

    /// Replaces what matches a regular expression in every snapshot.
    pub(super) fn hiding(mut self, pattern: &str, replacement: &str) -> Self {
        self.settings.add_filter(pattern, replacement);
        self
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(super) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.launcher);
        command.args(line.split_whitespace()).current_dir(&self.folder);
        command
    }

    /// Runs a line without a snapshot.
    pub(super) fn run(&self, line: &str) -> ProgramOutput {
        ProgramOutput::of(&mut self.command(line))
    }

    /// Each case is a snapshot's name and the arguments, which are split at spaces. They run in order.
    pub(super) fn snapshots(&self, cases: &[(&str, &str)]) {
        for (name, line) in cases {
            self.snapshot(name, line);
        }
    }

    pub(super) fn snapshot(&self, name: &str, line: &str) {
        let _bound = self.settings.bind_to_scope();
        assert_cmd_snapshot!(name, self.command(line));
    }

    /// Compares a file that the program wrote.
    pub(super) fn snapshot_of_file(&self, name: &str, file: &str) {
        let _bound = self.settings.bind_to_scope();
        let content = std::fs::read_to_string(self.path(file)).unwrap();
        insta::assert_snapshot!(name, content, file);
    }
}

fn shell_line(program: &Command) -> String {
    let quoted = |text: &std::ffi::OsStr| format!("'{}'", text.to_str().unwrap().replace('\'', r"'\''"));
    let mut line = "exec env -i".to_owned();
    for (name, value) in program.get_envs() {
        write!(line, " {}={}", name.display(), quoted(value.unwrap())).unwrap();
    }
    format!("{line} {} \"$@\"", quoted(program.get_program()))
}

/// One fleet, both as an inventory file and on a server.
pub(super) struct BothSources {
    inventory: &'static str,
    offline: Terminal,
    online: Terminal,
    _server: Server,
}

impl BothSources {
    /// `inventory` is one of a terminal's files.
    pub(super) fn new(topic: &str, inventory: &'static str) -> Self {
        let server = Server::start();
        let offline = Terminal::offline(topic);
        server.import(&read_json(offline.path(inventory)));
        Self { inventory, offline, online: Terminal::online(topic, &server), _server: server }
    }

    pub(super) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        self.offline.write(name, &content);
        self.online.write(name, &content);
    }

    /// The snapshot is of the file's answer, and the server's must be the same.
    pub(super) fn snapshots(&self, cases: &[(&str, &str)]) {
        for (name, line) in cases {
            let line_with_file = format!("{line} --inventory {}", self.inventory);
            self.offline.snapshot(name, &line_with_file);
            let from_file = self.offline.run(&line_with_file);
            let from_server = self.online.run(line);
            assert_eq!(from_server.stdout, from_file.stdout, "{line}");
            assert_eq!(from_server.stderr, from_file.stderr, "{line}");
            assert_eq!(from_server.code, from_file.code, "{line}");
        }
    }
}
