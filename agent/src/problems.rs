//! Makes the problems of a report. Each takes its code from `Code`.

use gpufleet_compat::internal::Code;
use gpufleet_compat::{Problem, Text};

/// For a problem that needs no fix, or whose message holds it.
pub(crate) fn plain(code: Code, message: &str) -> Problem {
    Problem::new(code.as_str(), message)
}

pub(crate) fn with_fix(code: Code, message: &str, fix: &str) -> Problem {
    let mut problem = plain(code, message);
    problem.fix = Some(Text::lossy(fix));
    problem
}

/// For a problem of one file or folder.
pub(crate) fn at_path(code: Code, message: &str, fix: &str, path: Text) -> Problem {
    let mut problem = with_fix(code, message, fix);
    problem.path = Some(path);
    problem
}

/// Whether any of `problems` has one of `codes`.
pub(crate) fn include_any(problems: &[Problem], codes: &[Code]) -> bool {
    let mut found = problems.iter().filter_map(|problem| Code::parse(problem.code.as_str()));
    found.any(|code| codes.contains(&code))
}
