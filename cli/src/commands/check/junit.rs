//! A check as JUnit XML: a suite for each binary, a case for each result, and one case for the conclusion.

use gpufleet_compat::{Check, CheckResult, UnreadFile, Verdict};
use itertools::Itertools;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::check_text::lines_of_result;
use crate::check_text::results_by_binary;
use crate::output::printable;

pub(super) fn report(check: &Check) -> anyhow::Result<String> {
    let mut report = Report::new("gpufleet check");
    for results in results_by_binary(check) {
        let mut suite = TestSuite::new(xml_text(&results[0].binary));
        suite.add_test_cases(results.iter().map(case));
        report.add_test_suite(suite);
    }
    if !check.unread.is_empty() {
        let mut suite = TestSuite::new("not read");
        suite.add_test_cases(check.unread.iter().map(unread_case));
        report.add_test_suite(suite);
    }
    report.add_test_suite(conclusion(check));
    Ok(report.to_string()?)
}

/// For a check that gave no answer.
pub(super) fn report_of_error(error: &anyhow::Error) -> anyhow::Result<String> {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_message(xml_text(format!("{error:#}")));
    let mut report = Report::new("gpufleet check");
    report.add_test_suite(suite_of_conclusion(TestCase::new("conclusion", status)));
    Ok(report.to_string()?)
}

/// With `--strict`, it is the conclusion that fails.
fn unread_case(file: &UnreadFile) -> TestCase {
    let mut status = TestCaseStatus::skipped();
    status.set_type("file_unread");
    status.set_message(xml_text(format!("It is {}", file.reason)));
    let mut case = TestCase::new(xml_text(&file.name), status);
    case.set_classname("not read");
    case
}

/// XML has no way to write these two characters, and a file's name may hold them.
fn xml_text(value: impl std::fmt::Display) -> String {
    printable(value).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn failure() -> TestCaseStatus {
    TestCaseStatus::non_success(NonSuccessKind::Failure)
}

fn case(result: &CheckResult) -> TestCase {
    let description = lines_of_result(result).iter().map(xml_text).join("\n");

    let mut status = match result.verdict {
        _ if !result.passes => failure(),
        Verdict::Fails | Verdict::Unknown | Verdict::Unrecognized => TestCaseStatus::skipped(),
        _ => TestCaseStatus::success(),
    };
    let kind = result.code.clone().unwrap_or_else(|| result.verdict_word());
    status.set_type(xml_text(kind));
    status.set_message(xml_text(&result.message));
    status.set_description(&description);

    let name = match &result.capability {
        Some(capability) => format!("{capability} on {}", result.nodes),
        None => result.nodes.to_string(),
    };
    let mut case = TestCase::new(xml_text(name), status);
    case.set_classname(xml_text(&result.binary));
    case.set_system_out(description);
    case
}

/// It fails where no result does: with no GPU code, no node, or nothing known.
fn conclusion(check: &Check) -> TestSuite {
    let mut status = if check.ok { TestCaseStatus::success() } else { failure() };
    status.set_message(xml_text(&check.message));

    let mut lines = Vec::new();
    for name in &check.no_gpu_code {
        lines.push(xml_text(format!("No GPU code in {name}.")));
    }
    lines.extend(check.warnings.iter().map(xml_text));

    let mut case = TestCase::new("conclusion", status);
    case.set_system_out(lines.join("\n"));
    suite_of_conclusion(case)
}

fn suite_of_conclusion(mut case: TestCase) -> TestSuite {
    case.set_classname("gpufleet");
    let mut suite = TestSuite::new("gpufleet");
    suite.add_test_case(case);
    suite
}
