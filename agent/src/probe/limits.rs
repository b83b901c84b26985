//! Keeps a report within a server's limits. A server refuses one that is over them, and would then not hear of the
//! GPUs either.

use gpufleet_compat::internal::Code;
use gpufleet_compat::{Problem, Report};
use itertools::Itertools;

use crate::problems;

const MAX_LIBRARIES: usize = 1024;
const MAX_COMPILERS: usize = 256;
const MAX_PROBLEMS: usize = 256;

pub(crate) fn fit_limits(report: &mut Report) {
    report.problems = report.problems.drain(..).unique().collect();
    let library_count = report.libraries.as_ref().map_or(0, Vec::len);
    let fits = library_count <= MAX_LIBRARIES
        && report.compilers.len() <= MAX_COMPILERS
        && report.problems.len() <= MAX_PROBLEMS;
    if fits {
        return;
    }
    if let Some(libraries) = &mut report.libraries {
        libraries.truncate(MAX_LIBRARIES);
    }
    report.compilers.truncate(MAX_COMPILERS);
    // Those about GPUs must stay.
    report.problems.sort_by_key(is_about_a_library);
    report.problems.truncate(MAX_PROBLEMS - 1);
    let message = format!(
        "The report holds only the first {MAX_LIBRARIES} libraries, {MAX_COMPILERS} compilers and {MAX_PROBLEMS} problems"
    );
    let fix = "Give --search fewer environments";
    report.problems.push(problems::with_fix(Code::LibraryLimitReached, &message, fix));
}

/// The prefix is a rule of the report's format: it tells a server of any release that the problem hides no GPU.
fn is_about_a_library(problem: &Problem) -> bool {
    problem.code.as_str().starts_with("library_")
}
