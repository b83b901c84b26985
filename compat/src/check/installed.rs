//! Judges the libraries of one environment of a node against the versions that are required.

use std::collections::BTreeMap;
use std::fmt::Display;

use itertools::Itertools;

use super::judgement::Judgement;
use crate::code::Code;
use crate::finding::{Fix, LibraryFix, RequestFix};
use crate::gpu::{LibraryVersion, ReportedLibrary, library_title};
use crate::node::{Library, SYSTEM, Stack, is_same_environment};
use crate::value::Text;

/// JAX tests CUPTI by the library's counter, which reached this in CUDA 11.8.
const JAX_CUPTI_COUNTER: u32 = 18;

pub(super) struct InstalledLibraries<'a> {
    stack: &'a Stack,
    /// As the node's report spells it.
    pub(super) environment: &'a str,
}

impl<'a> InstalledLibraries<'a> {
    pub(super) fn of(stack: &'a Stack, wanted: &'a str) -> Self {
        let reported = stack.environments().find(|name| is_same_environment(name, wanted));
        Self { stack, environment: reported.unwrap_or(wanted) }
    }

    fn copies(&self, name: &str) -> Vec<&Library> {
        self.stack.libraries_in(self.environment).filter(|library| library.is(name)).collect()
    }

    fn newest(&self, name: &str) -> Option<&Library> {
        let copies = self.copies(name).into_iter();
        copies.max_by_key(|library| (library.major(), &library.version, library.version_code))
    }

    /// Without the majors that lie beside the one that the build loads, whose hazards are not its own.
    pub(super) fn in_use(&self, built: &BTreeMap<String, LibraryVersion>, is_for_jax: bool) -> Stack {
        let is_used = |library: &&Library| {
            if let Some(version) = built.get(&library.name.as_str().to_lowercase()) {
                return library.major() == Some(version.major());
            }
            let jax_chooses = is_for_jax && library.environment.as_str() == self.environment;
            !jax_chooses || self.newest(library.name.as_str()) == Some(library)
        };
        let libraries = self.stack.libraries.iter().flatten().filter(is_used).cloned().collect();
        Stack { libraries: Some(libraries), ..self.stack.clone() }
    }

    /// `None` if all is well.
    pub(super) fn against(&self, name: &str, built: &LibraryVersion) -> Option<Judgement> {
        let copies = self.copies(name);
        let Some(library) = copies.iter().find(|library| library.major() == Some(built.major())) else {
            return Some(self.without_major(name, built));
        };
        let judge_copy = |(version, path): (Option<&LibraryVersion>, Option<&Text>)| match version {
            Some(found) if found.serves(built) => None,
            Some(found) if path == library.path.as_ref() => Some(older_than_build(name, found, built)),
            Some(found) => {
                let copy = path.map(Text::to_string).unwrap_or_default();
                Some(older_than_build(name, found, built).fix(LibraryFix::AvoidOlderCopy(copy)))
            }
            None => (built.minor() > 0).then(|| unversioned(name)),
        };
        library.loadable().filter_map(judge_copy).max()
    }

    /// Why no copy is of the major that the build used.
    fn without_major(&self, name: &str, built: &LibraryVersion) -> Judgement {
        if self.copies(name).iter().any(|library| library.major().is_none()) {
            return unversioned(name);
        }
        match self.newest(name).and_then(|library| library.version.as_ref()) {
            Some(found) if found < built => older_than_build(name, found, built),
            _ => self.missing(name, &format!("{} {}", library_title(name), built.major())),
        }
    }

    /// JAX opens an environment's own copy by path, so nothing shadows it.
    pub(super) fn for_jax(&self, wanted: ReportedLibrary, floor: Option<(u32, u32)>) -> Option<Judgement> {
        let name = wanted.name();
        let Some(library) = self.newest(name) else { return Some(self.missing(name, wanted.title())) };
        let Some((major, minor)) = floor else {
            // Its hazards turn on cuDNN's version.
            return (wanted == ReportedLibrary::Cudnn && library.version.is_none())
                .then(|| unversioned(name));
        };
        let below_floor =
            |found: String| too_old(name, found, "JAX accepts", &format!("{major}.{minor} or later"));
        match (&library.version, library.version_code) {
            (_, Some(counter)) if wanted == ReportedLibrary::Cupti => {
                (counter < JAX_CUPTI_COUNTER).then(|| below_floor(format!("with API version {counter}")))
            }
            (Some(found), _) => {
                ((found.major(), found.minor()) < (major, minor)).then(|| below_floor(found.to_string()))
            }
            _ if library.major() > Some(major) => None,
            _ => Some(unversioned(name)),
        }
    }

    fn missing(&self, name: &str, what: &str) -> Judgement {
        let environment = self.environment;
        if ReportedLibrary::named(name).is_none() {
            let reported = ReportedLibrary::ALL.into_iter().map(ReportedLibrary::name).sorted().join(", ");
            let message = format!("Agents do not look for {name}, but for {reported}");
            return Judgement::unknown(Code::LibrariesUnknown, message);
        }
        if environment != SYSTEM && self.stack.has_gaps() {
            let message =
                format!("The agent found no {what} in {environment}, but could not search everything");
            return Judgement::unknown(Code::LibrariesUnknown, message);
        }
        let mut fixes = vec![Fix::from(LibraryFix::Install(what.to_owned()))];
        let mut everywhere = self.stack.libraries.iter().flatten().filter(|library| library.is(name));
        if let Some(elsewhere) = everywhere.find(|library| library.environment.as_str() != environment) {
            fixes.push(RequestFix::CheckEnvironment(elsewhere.environment.to_string()).into());
        }
        Judgement::fails(Code::LibraryMissing, format!("The environment {environment} has no {what}"))
            .fixes(fixes)
    }
}

fn unversioned(name: &str) -> Judgement {
    Judgement::unknown(Code::LibrariesUnknown, format!("The version of {} is unknown", library_title(name)))
}

fn older_than_build(name: &str, found: &LibraryVersion, built: &LibraryVersion) -> Judgement {
    let wanted = format!("{0}.{1} or a later {0}.x", built.major(), built.minor());
    too_old(name, found, &format!("the {built} that the build used"), &wanted)
}

fn too_old(name: &str, found: impl Display, requirement: &str, wanted: &str) -> Judgement {
    let name = library_title(name);
    Judgement::fails(Code::LibraryTooOld, format!("{name} {found} is older than {requirement}"))
        .fix(LibraryFix::Install(format!("{name} {wanted}")))
}
