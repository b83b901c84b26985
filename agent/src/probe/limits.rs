//! Keeps a report within a server's limits. A server refuses one that is over them, and would then not hear of the
//! GPUs either.

use gpufleet_compat::Report;
use gpufleet_compat::internal::{Code, is_about_a_library};
use itertools::Itertools;

use crate::problems;

const MAX_LIBRARIES: usize = 1024;
const MAX_COMPILERS: usize = 256;
const MAX_PROBLEMS: usize = Report::MAX_PROBLEMS;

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
    report.problems.sort_by_key(|problem| is_about_a_library(&problem.code));
    report.problems.truncate(MAX_PROBLEMS - 1);
    let message = format!(
        "The report holds only the first {MAX_LIBRARIES} libraries, {MAX_COMPILERS} compilers and {MAX_PROBLEMS} problems"
    );
    let fix = "Give --search fewer environments";
    report.problems.push(problems::with_fix(Code::LibraryLimitReached, &message, fix));
}
