//! docs/codes.md lists every code, and no other, with its severity.

use std::collections::BTreeMap;

use gpufleet_compat::internal::Code;

/// Each code in the page's tables. One that no table gives a severity is an error.
fn documented(page: &str) -> BTreeMap<&str, &str> {
    let mut severities = BTreeMap::new();
    for table in page.split("\n\n").filter(|block| block.starts_with('|')) {
        let mut rows = table.lines().map(|row| row.split('|').map(str::trim).collect::<Vec<_>>());
        let header = rows.next().unwrap();
        let column = |title| header.iter().position(|cell| *cell == title);
        for row in rows.skip(1) {
            let severity = column("severity").map(|index| row[index]);
            for code in row[column("code").unwrap()].split('`').skip(1).step_by(2) {
                let stated = severities.entry(code).or_insert(severity);
                assert!(stated.zip(severity).is_none_or(|(a, b)| a == b), "{code} has two severities");
                *stated = stated.or(severity);
            }
        }
    }
    severities.into_iter().map(|(code, severity)| (code, severity.unwrap_or("error"))).collect()
}

#[test]
fn the_manual_has_every_code_with_its_severity() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/codes.md")).unwrap();
    let mut documented = documented(&page);
    for code in Code::ALL {
        let severity = format!("{:?}", code.severity()).to_lowercase();
        assert_eq!(documented.remove(code.as_str()), Some(severity.as_str()), "{code} in docs/codes.md");
    }
    assert!(documented.is_empty(), "only docs/codes.md has {documented:?}");
}

#[test]
fn each_code_has_a_word_of_its_own() {
    for code in Code::ALL {
        assert_eq!(Code::parse(code.as_str()), Some(*code));
    }
}
