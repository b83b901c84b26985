//! The code keeps the layers that docs/architecture.md draws. Imports are read from `use` lines and from paths in the code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::harness::repository;

/// A module's path below its crate's root.
type ModulePath = Vec<String>;

#[derive(Default)]
struct Imports {
    used: Vec<ModulePath>,
    /// What `pub use` hands on, by name.
    exported: BTreeMap<String, ModulePath>,
}

struct Sources(BTreeMap<ModulePath, Imports>);

impl Sources {
    fn of(folder: &str) -> Self {
        let mut sources = Self(BTreeMap::new());
        sources.read(&repository().join(folder).join("src"), &[]);
        sources
    }

    fn read(&mut self, folder: &Path, parent: &[String]) {
        for entry in std::fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let is_parent = ["mod", "lib"].contains(&name.as_str());
            let module = if is_parent { parent.to_vec() } else { [parent, &[name]].concat() };
            if path.is_dir() {
                self.read(&path, &module);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let imports = imports_of(&std::fs::read_to_string(&path).unwrap(), &module);
                self.0.insert(module, imports);
            }
        }
    }

    /// The module whose file defines `item`.
    fn home(&self, item: &[String]) -> ModulePath {
        let length = (0..=item.len()).rfind(|length| self.0.contains_key(&item[..*length])).unwrap();
        let (module, rest) = item.split_at(length);
        match rest.first().and_then(|name| self.0[module].exported.get(name)) {
            Some(source) if source != &item[..=length] => self.home(source),
            _ => module.to_vec(),
        }
    }

    /// Each import, between the two entries of one folder that hold its ends. A folder's own file is `mod`.
    fn edges(&self) -> BTreeSet<(String, String)> {
        let mut edges = BTreeSet::new();
        for (module, imports) in &self.0 {
            for home in imports.used.iter().map(|item| self.home(item)).filter(|home| home != module) {
                let shared = module.iter().zip(&home).take_while(|(a, b)| a == b).count();
                let entry = |path: &[String]| match path.get(..=shared) {
                    Some(entry) => entry.join("/"),
                    None => [path, &["mod".to_owned()]].concat().join("/"),
                };
                edges.insert((entry(module), entry(&home)));
            }
        }
        edges
    }
}

fn imports_of(source: &str, module: &[String]) -> Imports {
    let code = source.split("#[cfg(test)]").next().unwrap();
    let code: Vec<_> = code.lines().map(str::trim).filter(|line| !line.starts_with("//")).collect();
    // A visibility names a module, and imports nothing.
    let code = code.join("\n").replace("pub(in crate::", "pub(in ");
    let mut imports = Imports::default();
    let is_path = |c: char| c.is_alphanumeric() || "_:".contains(c);
    for statement in code.split(';') {
        let is_use =
            |line: &str| line.starts_with("use ") || (line.starts_with("pub") && line.contains(" use "));
        let Some(line) = statement.lines().find(|line| is_use(line)) else {
            let paths = statement.split(|c| !is_path(c)).filter(|path| path.contains("::"));
            imports.used.extend(paths.map(|path| absolute(path, module)));
            continue;
        };
        let (_, tree) = statement[statement.find(line).unwrap()..].split_once("use ").unwrap();
        for item in expand(tree).iter().map(|path| absolute(path, module)) {
            if line.starts_with("pub") {
                imports.exported.insert(item.last().unwrap().clone(), item);
            } else {
                imports.used.push(item);
            }
        }
    }
    imports
}

/// `a::{b, c::{d, e}}` as `a::b`, `a::c::d` and `a::c::e`.
fn expand(tree: &str) -> Vec<String> {
    let mut paths = Vec::new();
    let mut prefixes = vec![String::new()];
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let name = piece.trim_end_matches(['{', '}', ',']).split_whitespace().next().unwrap_or_default();
        let path = format!("{}{name}", prefixes.last().unwrap());
        if piece.ends_with('{') {
            prefixes.push(path);
        } else if !name.is_empty() {
            paths.push(path);
        }
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
    paths
}

/// Another crate's item comes out as one of `module` itself, which makes no edge.
fn absolute(path: &str, module: &[String]) -> ModulePath {
    let mut absolute = module.to_vec();
    for segment in path.split("::") {
        match segment {
            "crate" => absolute.clear(),
            "super" => _ = absolute.pop(),
            "self" => {}
            name => absolute.push(name.to_owned()),
        }
    }
    absolute
}

/// What is left of `edges` once all that are on no cycle are taken away.
fn cycles(mut edges: BTreeSet<(String, String)>) -> BTreeSet<(String, String)> {
    loop {
        let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        let before = edges.len();
        edges.retain(|(from, to)| imported.contains(from) && importers.contains(to));
        if edges.len() == before {
            return edges;
        }
    }
}

#[test]
fn the_programs_and_the_readers_have_no_import_cycle() {
    for folder in ["agent", "server", "cli", "scan"] {
        let edges = Sources::of(folder).edges();
        assert!(edges.len() > 10, "the imports of {folder} were not read");
        assert_eq!(cycles(edges), BTreeSet::new(), "in {folder}");
    }
}

#[test]
fn the_engines_layers_import_downwards() {
    let layers: [&[&str]; 11] = [
        &["value"],
        &["code"],
        &["gpu"],
        &["node", "toolchain"],
        &["fleet"],
        &["finding"],
        &["libraries", "scope", "what_if"],
        &["catalog"],
        &["plan", "check", "suggest"],
        &["artifact", "format", "placement", "views"],
        &["internal"],
    ];
    let height = |name: &str| {
        let height = layers.iter().position(|layer| layer.contains(&name));
        height.unwrap_or_else(|| panic!("{name} is in no layer"))
    };
    let edges = Sources::of("compat").edges();
    let between_layers: Vec<_> = edges.iter().filter(|(from, _)| !from.contains('/')).collect();
    assert!(between_layers.len() > 10, "the imports were not read");
    for (from, to) in between_layers {
        assert!(height(from) > height(to), "{from} imports {to}");
    }
}

#[test]
fn the_store_knows_nothing_of_http_and_formats_and_sources_stay_apart() {
    let server = Sources::of("server");
    for (module, imports) in server.0.iter().filter(|(module, _)| module.starts_with(&["store".to_owned()])) {
        let is_http = |name: &String| ["axum", "http", "hyper"].contains(&name.as_str());
        assert!(!imports.used.iter().flatten().any(is_http), "{module:?}");
    }
    let scan = Sources::of("scan").edges();
    for (from, to) in [("format", "source"), ("source", "format")] {
        assert!(!scan.contains(&(from.to_owned(), to.to_owned())), "{from} imports {to}");
    }
}

#[test]
fn a_cycle_is_found_through_a_parents_export() {
    let module = |path: &str| path.split_terminator('/').map(str::to_owned).collect::<ModulePath>();
    let files = [
        ("", "mod a; mod b;"),
        ("a", "mod x;\npub(crate) use self::x::X;"),
        ("a/x", "use std::fmt;\nuse crate::{b::B};"),
        ("b", "fn f() { crate::a::X::new(); }"),
    ];
    let sources = Sources(files.map(|(path, text)| (module(path), imports_of(text, &module(path)))).into());
    let both_ways = [("a".to_owned(), "b".to_owned()), ("b".to_owned(), "a".to_owned())];
    assert_eq!(cycles(sources.edges()), BTreeSet::from(both_ways));
}
