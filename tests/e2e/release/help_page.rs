//! Reads a command's subcommands, flags and arguments from its `-h`, which is all that a built program tells of them.

use std::collections::{BTreeMap, BTreeSet};

use crate::harness::{ProgramOutput, Programs};

/// The help of a program and of every subcommand, by their names: `gpufleet nodes show`.
pub(crate) fn help_pages(programs: &Programs, program: &str) -> BTreeMap<String, String> {
    let mut pages = BTreeMap::new();
    let mut unread = vec![program.to_owned()];
    while let Some(name) = unread.pop() {
        let mut command = programs.command(program);
        command.args(name.split(' ').skip(1)).arg("-h");
        // At this width each flag has one line.
        command.env("COLUMNS", "10000");
        let text = ProgramOutput::of(&mut command).expect(0, "").stdout;
        for subcommand in HelpPage::parse(&text).subcommands {
            unread.push(format!("{name} {subcommand}"));
        }
        pages.insert(name, text);
    }
    pages
}

#[derive(Default)]
pub(super) struct HelpPage {
    subcommands: Vec<String>,
    /// By long name, or as `argument 1`, since an argument's name is only wording.
    pub(super) flags: BTreeMap<String, Flag>,
    /// A command line needs one member of each set.
    pub(super) required: Vec<BTreeSet<String>>,
}

pub(super) struct Flag {
    pub(super) short: Option<String>,
    pub(super) takes_value: bool,
    /// Help shows this of arguments only.
    pub(super) repeats: bool,
    /// Empty if help lists none.
    pub(super) possible_values: Vec<String>,
    pub(super) variable: Option<String>,
    pub(super) default: Option<String>,
}

impl HelpPage {
    pub(super) fn parse(text: &str) -> Self {
        let mut page = Self::default();
        let mut heading = "";
        let mut argument_names = Vec::new();
        for line in text.lines() {
            if !line.starts_with(' ') {
                heading = line;
                continue;
            }
            let line = line.trim();
            let (syntax, description) = line.split_once("  ").unwrap_or((line, ""));
            if heading == "Commands:" {
                // clap adds `help`, which has no help of its own.
                page.subcommands.extend((syntax != "help").then(|| syntax.to_owned()));
                continue;
            }
            let name = match syntax.split(' ').find(|word| word.starts_with("--")) {
                Some(long) => long.to_owned(),
                None => {
                    argument_names.push(bare(syntax));
                    format!("argument {}", argument_names.len())
                }
            };
            page.flags.insert(name, Flag::parse(syntax, description));
        }
        let usage = text.lines().find_map(|line| line.strip_prefix("Usage: ")).unwrap();
        page.required = requirements(usage, &argument_names);
        page
    }
}

impl Flag {
    /// `syntax` is such as `-o, --output <FILE>` or `[FILE]...`.
    fn parse(syntax: &str, description: &str) -> Self {
        let values = note(description, "possible values").map(|list| list.split(", ").map(str::to_owned));
        Self {
            short: syntax.split_once(", ").map(|(short, _)| short.to_owned()),
            takes_value: syntax.contains(['<', '[']),
            repeats: syntax.ends_with("..."),
            possible_values: values.into_iter().flatten().collect(),
            variable: note(description, "env").map(|name| name.trim_end_matches('=').to_owned()),
            // Several words, as in "the planner chooses", describe a default and are no value.
            default: note(description, "default").filter(|value| !value.contains(' ')).map(str::to_owned),
        }
    }
}

/// The text of `[name: text]`.
fn note<'a>(description: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = description.rsplit_once(&format!("[{name}: "))?;
    rest.split(']').next()
}

fn bare(placeholder: &str) -> &str {
    placeholder.trim_matches(['<', '>', '[', ']', '.'])
}

/// From a usage line such as `create [OPTIONS] --role <ROLE> <FILE|--targets <LIST>> [-- <REST>...]`.
fn requirements(usage: &str, argument_names: &[&str]) -> Vec<BTreeSet<String>> {
    let name_of = |alternative: &str| {
        let word = bare(alternative.split(' ').next().unwrap());
        match argument_names.iter().position(|name| *name == word) {
            Some(index) => format!("argument {}", index + 1),
            None => word.to_owned(),
        }
    };
    let mut required = Vec::new();
    let mut follows_flag = false;
    for term in terms(usage) {
        let is_flag = term.starts_with("--");
        if is_flag || (term.starts_with('<') && !follows_flag) {
            required.push(term.split('|').map(name_of).collect());
        }
        follows_flag = is_flag;
    }
    required
}

/// Splits at the spaces that no bracket encloses.
fn terms(usage: &str) -> Vec<String> {
    let mut terms = Vec::new();
    let mut term = String::new();
    for word in usage.split_inclusive(' ') {
        term.push_str(word);
        if term.matches(['<', '[']).count() == term.matches(['>', ']']).count() {
            terms.push(term.trim_end().to_owned());
            term.clear();
        }
    }
    terms
}
