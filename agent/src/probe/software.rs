//! Asks every library and compiler of a survey for its version, each distinct file once.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use gpufleet_compat::internal::{Code, ReportedLibrary};
use gpufleet_compat::{Compiler, Library, LibraryCopy, LibraryVersion, Problem, Text};
use itertools::Itertools;

use crate::bindings::libraries::VersionReply;
use crate::bindings::version::Version;
use crate::child::{ChildFailure, ChildRunner, ChildTask, trusted_path};
use crate::parallel::in_parallel;
use crate::paths::file_name;
use crate::problems;
use crate::survey::{HostEnvironment, HostFile, HostSurvey, InstalledLibrary, LibraryFile};

#[derive(Default)]
pub(super) struct Software {
    pub(super) libraries: Vec<Library>,
    pub(super) compilers: Vec<Compiler>,
    pub(super) problems: Vec<Problem>,
}

/// Each file has `time_per_file`, and all of them until `deadline`.
pub(super) fn probe(
    survey: &HostSurvey,
    children: &ChildRunner,
    deadline: Instant,
    time_per_file: Duration,
) -> Software {
    let queries = version_queries(survey);
    // Opening cuBLAS or cuSOLVER takes some 200 MiB.
    let width = std::thread::available_parallelism().map_or(4, usize::from).clamp(4, 16);
    let results = in_parallel(&queries, width, |query| {
        let deadline = deadline.min(Instant::now() + time_per_file);
        query.ask(survey, children, deadline)
    });
    let keys = queries.iter().map(|query| FileKey::of(query.file));
    let replies = VersionReplies(keys.zip(results).collect());

    let mut software = Software::default();
    for environment in &survey.environments {
        let environment_name = Text::lossy(&environment.name());
        for library in &environment.libraries {
            software.add_library(library, &environment_name, &replies);
        }
        for (name, file) in &environment.compilers {
            software.add_compiler(name, file, &environment_name, &replies);
        }
    }
    software
}

/// Files with equal keys are asked once.
#[derive(PartialEq, Eq, Hash)]
struct FileKey<'a> {
    real: &'a Path,
    /// A wrapper such as ccache is another compiler under each name.
    name: &'a str,
    is_trusted: bool,
}

impl<'a> FileKey<'a> {
    fn of(file: &'a HostFile) -> Self {
        Self { real: &file.real, name: file_name(&file.path), is_trusted: file.is_trusted }
    }
}

struct VersionQuery<'a> {
    /// `None` for a compiler.
    library: Option<ReportedLibrary>,
    file: &'a HostFile,
    environment: &'a HostEnvironment,
}

impl VersionQuery<'_> {
    fn ask(
        &self,
        survey: &HostSurvey,
        children: &ChildRunner,
        deadline: Instant,
    ) -> Result<VersionReply, ChildFailure> {
        let path = trusted_path(self.file)?;
        if let Some(id) = self.library {
            let library_path = survey.library_path_of(self.environment);
            return children.ask(ChildTask::Library(id, path), &library_path, deadline);
        }
        let dotted = children.ask(ChildTask::Compiler(path), &survey.library_path, deadline)?;
        Ok(VersionReply::Told(Version { dotted: Some(dotted), code: None }, Vec::new()))
    }
}

fn version_queries(survey: &HostSurvey) -> Vec<VersionQuery<'_>> {
    let mut own = Vec::new();
    let mut copies = Vec::new();
    for environment in &survey.environments {
        for installed in &environment.libraries {
            let library = Some(installed.id);
            own.push(VersionQuery { library, file: &installed.own.file, environment });
            for copy in installed.shadows.iter().chain(&installed.shadowed_by) {
                copies.push(VersionQuery { library, file: &copy.file, environment });
            }
        }
        for (_, file) in &environment.compilers {
            own.push(VersionQuery { library: None, file, environment });
        }
    }
    // Copies come last, so that a file which is also some environment's own is loaded there.
    own.into_iter().chain(copies).unique_by(|query| FileKey::of(query.file)).collect()
}

struct VersionReplies<'a>(HashMap<FileKey<'a>, Result<VersionReply, ChildFailure>>);

impl<'a> VersionReplies<'a> {
    fn of(&self, file: &'a HostFile) -> Option<&Result<VersionReply, ChildFailure>> {
        self.0.get(&FileKey::of(file))
    }

    /// The version that the file itself told.
    fn told(&self, file: &'a HostFile) -> Option<&Version> {
        match self.of(file)? {
            Ok(VersionReply::Told(version, _)) => Some(version),
            _ => None,
        }
    }

    /// With its source, unless that is the library itself.
    fn best_version(&self, copy: &'a LibraryFile) -> (Option<LibraryVersion>, Option<Text>) {
        let told = self.told(&copy.file).and_then(|version| version.dotted.clone());
        match &copy.declared.fallback {
            Some((version, source)) if told.is_none() => (Some(version.clone()), Some(Text::lossy(source))),
            _ => (told, None),
        }
    }

    fn describe_copy(&self, copy: &'a LibraryFile) -> LibraryCopy {
        let (version, _source) = self.best_version(copy);
        LibraryCopy::new(copy.file.text(), version)
    }

    /// A library that merely keeps quiet is no problem if its version is known from elsewhere.
    fn problem(&self, file: &'a HostFile, has_version: bool) -> Option<Problem> {
        const REINSTALL: &str = "Check that the driver works; if it does, reinstall this file's package";
        let path = file.text();
        let problem = |code, message: String, fix| Some(problems::at_path(code, &message, fix, file.text()));
        let version_unknown = |cause: String, fix| {
            problem(Code::LibraryVersionUnknown, format!("Cannot read the version of {path}: {cause}"), fix)
        };
        match self.of(file)? {
            Ok(VersionReply::Told(..)) => None,
            Ok(VersionReply::Unloadable(cause)) => problem(
                Code::LibraryUnloadable,
                format!("{path} does not load: {cause}"),
                "Install the library that it needs, or remove an older copy of that library from LD_LIBRARY_PATH",
            ),
            Ok(VersionReply::Silent(_)) | Err(ChildFailure::Untrusted) if has_version => None,
            Err(failure) if has_version => {
                problem(Code::LibraryProbeFailed, format!("Cannot ask {path} itself: {failure}"), REINSTALL)
            }
            Ok(VersionReply::Silent(cause)) => version_unknown(cause.clone(), REINSTALL),
            Err(failure @ ChildFailure::Untrusted) => {
                version_unknown(failure.to_string(), "Run the agent as an ordinary user")
            }
            Err(failure) => version_unknown(failure.to_string(), REINSTALL),
        }
    }
}

impl Software {
    fn add_library(&mut self, installed: &InstalledLibrary, environment: &Text, replies: &VersionReplies) {
        let LibraryFile { file, declared } = &installed.own;
        let mut library = Library::new(installed.id.name());
        library.path = Some(file.text());
        library.environment = environment.clone();
        (library.version, library.version_source) = replies.best_version(&installed.own);
        let header = declared.header.as_ref();
        library.header_version = header.and_then(|header| header.dotted.clone());
        // CUPTI's counter has no dotted form to agree with.
        let agreeing_header =
            header.filter(|header| header.dotted.is_none() || header.dotted == library.version);
        library.version_code = replies.told(file).or(agreeing_header).and_then(|version| version.code);
        if let Some(Ok(VersionReply::Told(_, targets))) = replies.of(file) {
            library.targets.clone_from(targets);
        }
        library.shadows = installed.shadows.iter().map(|copy| replies.describe_copy(copy)).collect();
        library.shadowed_by = installed.shadowed_by.as_ref().map(|copy| replies.describe_copy(copy));
        self.problems.extend(replies.problem(file, library.version.is_some()));
        self.libraries.push(library);
    }

    fn add_compiler(&mut self, name: &str, file: &HostFile, environment: &Text, replies: &VersionReplies) {
        let mut compiler = Compiler::new(name);
        compiler.path = Some(file.text());
        compiler.environment = environment.clone();
        compiler.version = replies.told(file).and_then(|version| version.dotted.clone());
        self.problems.extend(replies.problem(file, compiler.version.is_some()));
        self.compilers.push(compiler);
    }
}
