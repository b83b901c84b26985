//! The file system that a container sees: its layers, laid over each other. Links resolve within it.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, bail, ensure};
use gpufleet_compat::internal::{file_name, folder_of};
use serde_json::value::{RawValue, to_raw_value};
use smol_str::SmolStr;

use super::layer::{Entry, EntryKind, FileFacts, Listing};
use super::limits::{ImageBudget, MAX_PATH_BYTES};
use crate::manifest::Manifest;
use crate::scan::SkipReason;
use crate::wanted::has_built_name;

const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";
/// As in Linux.
const MAX_LINKS: usize = 40;
const MAX_MEMORY_MIB: usize = 192;
/// What an entry costs with a name that is short enough to be held within it, and what an allocation adds.
const ENTRY_BYTES: usize = 76;
const INLINE_NAME_BYTES: usize = 23;
const ALLOCATION_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct FolderId(u32);

/// Hard links share one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FactsId(u32);

#[derive(Clone, Copy)]
pub(super) enum Node {
    Folder(FolderId),
    File(Option<FactsId>),
    /// An index into the targets.
    Link(u32),
    Special,
}

#[derive(Clone, Copy)]
struct Slot {
    node: Node,
    /// The last layer that wrote it, or something below it. A whiteout does not touch its own layer.
    layer: u16,
}

/// Where a path leads.
pub(super) struct Resolved {
    /// Without links. That of the root is empty.
    pub(super) path: String,
    /// `None` if nothing is there.
    pub(super) node: Option<Node>,
}

#[derive(Default)]
pub(super) struct FileTree {
    /// One map for all folders takes half the memory of a map for each.
    entries: BTreeMap<(FolderId, SmolStr), Slot>,
    targets: Vec<Box<str>>,
    facts: Vec<Box<RawValue>>,
    folder_count: u32,
    layer: u16,
    /// The folders that the present layer has cleared of lower entries.
    cleared: HashSet<FolderId>,
    /// The last entry's folder, while no change can have moved it. The next entry is mostly its neighbour.
    last_folder: Option<(String, FolderId)>,
    memory_bytes: usize,
    budget: ImageBudget,
}

impl FileTree {
    pub(super) const ROOT: FolderId = FolderId(0);

    /// Only an OCI layer has whiteouts.
    pub(super) fn apply(&mut self, listing: &Listing, has_whiteouts: bool) -> anyhow::Result<()> {
        self.layer += 1;
        self.cleared.clear();
        self.last_folder = None;
        for entry in listing.entries()? {
            let Entry { path, size, kind } = entry?;
            self.budget.add_entry(size)?;
            match file_name(&path) {
                "" => {}
                name if has_whiteouts && name.starts_with(WHITEOUT) => self.white_out(folder_of(&path), name),
                // What aufs keeps for itself.
                _ if has_whiteouts && path.starts_with("/.wh..wh.") => {}
                _ => self.add(&path, kind).with_context(|| path.clone())?,
            }
            ensure!(
                self.memory_bytes <= MAX_MEMORY_MIB << 20,
                "the image's names and descriptions are over the limit of {MAX_MEMORY_MIB} MiB"
            );
        }
        Ok(())
    }

    fn white_out(&mut self, folder: &str, name: &str) {
        let Some(Node::Folder(folder)) = self.resolve(folder).node else { return };
        self.last_folder = None;
        let mut pending = if name == OPAQUE {
            self.names_to_clear(folder)
        } else {
            vec![(folder, SmolStr::new(&name[WHITEOUT.len()..]))]
        };
        while let Some(key) = pending.pop() {
            match self.entries.get(&key).copied() {
                Some(slot) if slot.layer < self.layer => _ = self.entries.remove(&key),
                Some(Slot { node: Node::Folder(own), .. }) => pending.extend(self.names_to_clear(own)),
                _ => {}
            }
        }
    }

    fn names_to_clear(&mut self, folder: FolderId) -> Vec<(FolderId, SmolStr)> {
        if !self.cleared.insert(folder) {
            return Vec::new();
        }
        self.children(folder).map(|(name, _)| (folder, SmolStr::new(name))).collect()
    }

    fn add(&mut self, path: &str, kind: EntryKind) -> anyhow::Result<()> {
        let (folder, name) = (self.make_folder(folder_of(path))?, file_name(path));
        let node = match kind {
            EntryKind::Folder => match self.child(folder, name) {
                Some(same @ Node::Folder(_)) => same,
                _ => Node::Folder(self.new_folder()),
            },
            EntryKind::File(facts) => Node::File(facts.map(|facts| self.keep_facts(facts))),
            EntryKind::SymbolicLink(target) => {
                self.memory_bytes += target.len() + ALLOCATION_BYTES;
                self.targets.push(target.into());
                Node::Link(self.targets.len() as u32 - 1)
            }
            EntryKind::HardLink(target) => self.hard_link(path, &target)?,
            EntryKind::Special => Node::Special,
        };
        if let Some(Node::Folder(_) | Node::Link(_)) = self.put(folder, name, node) {
            self.last_folder = None;
        }
        Ok(())
    }

    /// Returns what it replaces.
    fn put(&mut self, folder: FolderId, name: &str, node: Node) -> Option<Node> {
        let replaced = self.entries.insert((folder, SmolStr::new(name)), Slot { node, layer: self.layer });
        if replaced.is_none() {
            let is_inline = name.len() <= INLINE_NAME_BYTES;
            self.memory_bytes += ENTRY_BYTES + if is_inline { 0 } else { name.len() + ALLOCATION_BYTES };
        }
        replaced.map(|slot| slot.node)
    }

    fn new_folder(&mut self) -> FolderId {
        self.folder_count += 1;
        FolderId(self.folder_count)
    }

    fn keep_facts(&mut self, facts: Box<RawValue>) -> FactsId {
        self.memory_bytes += facts.get().len() + ALLOCATION_BYTES;
        self.facts.push(facts);
        FactsId(self.facts.len() as u32 - 1)
    }

    /// The target is as it is now, whatever later entries do to its name.
    fn hard_link(&mut self, path: &str, target: &str) -> anyhow::Result<Node> {
        let node = match self.resolve(folder_of(target)).node {
            Some(Node::Folder(folder)) => self.child(folder, file_name(target)),
            _ => None,
        };
        let is_read_by_name = |path: &str| has_built_name(path) || Manifest::of(path).is_some();
        match node {
            None | Some(Node::Folder(_)) => {
                bail!("it is a hard link to {target}, which is not a file of the image")
            }
            Some(Node::File(None)) if is_read_by_name(path) && !is_read_by_name(target) => {
                let facts = to_raw_value(&FileFacts::Skipped(SkipReason::LateHardLink))?;
                Ok(Node::File(Some(self.keep_facts(facts))))
            }
            Some(node) => Ok(node),
        }
    }

    /// An archive need not list the folders above a file.
    fn make_folder(&mut self, path: &str) -> anyhow::Result<FolderId> {
        if let Some((_, folder)) = self.last_folder.as_ref().filter(|(last, _)| last == path) {
            return Ok(*folder);
        }
        let real_path =
            self.try_resolve(path).context("the links in its path form a loop, or lead too deep")?.path;
        let mut folder = Self::ROOT;
        for name in real_path.split('/').skip(1) {
            let next = match self.child(folder, name) {
                Some(Node::Folder(next)) => next,
                _ => self.new_folder(),
            };
            self.put(folder, name, Node::Folder(next));
            folder = next;
        }
        self.last_folder = Some((path.to_owned(), folder));
        Ok(folder)
    }

    pub(super) fn child(&self, folder: FolderId, name: &str) -> Option<Node> {
        self.entries.get(&(folder, SmolStr::new(name))).map(|slot| slot.node)
    }

    /// By name.
    pub(super) fn children(&self, folder: FolderId) -> impl Iterator<Item = (&str, Node)> {
        let all =
            self.entries.range((folder, SmolStr::default())..(FolderId(folder.0 + 1), SmolStr::default()));
        all.map(|((_, name), slot)| (name.as_str(), slot.node))
    }

    /// Those of the folder that a path leads to, if it does.
    pub(super) fn children_at(&self, path: &str) -> impl Iterator<Item = (&str, Node)> + use<'_> {
        let folder = match self.resolve(path).node {
            Some(Node::Folder(folder)) => Some(folder),
            _ => None,
        };
        folder.into_iter().flat_map(|folder| self.children(folder))
    }

    pub(super) fn target(&self, link: u32) -> &str {
        &self.targets[link as usize]
    }

    pub(super) fn facts(&self, id: FactsId) -> anyhow::Result<FileFacts> {
        serde_json::from_str(self.facts[id.0 as usize].get()).context("its description is not valid")
    }

    /// Those of the file that a path leads to.
    pub(super) fn facts_at(&self, path: &str) -> Option<FileFacts> {
        let Node::File(id) = self.resolve(path).node? else { return None };
        self.facts(id?).ok()
    }

    /// Follows every link. Neither `..` nor an absolute link leads out of the image.
    pub(super) fn resolve(&self, path: &str) -> Resolved {
        self.try_resolve(path).unwrap_or_else(|| Resolved { path: path.to_owned(), node: None })
    }

    /// `None` for a loop of links, or a path over the limit.
    fn try_resolve(&self, path: &str) -> Option<Resolved> {
        let mut steps: Vec<(&str, Option<Node>)> = Vec::new();
        let mut rest: Vec<&str> = path.rsplit('/').collect();
        let mut link_count = 0;
        let last_node = |steps: &[(&str, Option<Node>)]| {
            steps.last().map_or(Some(Node::Folder(Self::ROOT)), |step| step.1)
        };
        while let Some(name) = rest.pop() {
            let node = match (name, last_node(&steps)) {
                ("" | ".", _) => continue,
                ("..", _) => {
                    steps.pop();
                    continue;
                }
                (_, Some(Node::Folder(folder))) => self.child(folder, name),
                _ => None,
            };
            let Some(Node::Link(link)) = node else {
                steps.push((name, node));
                continue;
            };
            link_count += 1;
            if link_count > MAX_LINKS {
                return None;
            }
            if self.target(link).starts_with('/') {
                steps.clear();
            }
            rest.extend(self.target(link).rsplit('/'));
        }
        let path: String = steps.iter().flat_map(|(name, _)| ["/", name]).collect();
        (path.len() <= MAX_PATH_BYTES).then(|| Resolved { path, node: last_node(&steps) })
    }

    /// Calls `visit` for each entry, by name, and enters a folder if that returns true. It follows no link.
    pub(super) fn walk(&self, mut visit: impl FnMut(&str, Node) -> bool) {
        let mut path = String::new();
        let mut open = vec![(0, self.children(Self::ROOT))];
        while let Some((length, children)) = open.last_mut() {
            let Some((name, node)) = children.next() else {
                open.pop();
                continue;
            };
            path.truncate(*length);
            path.extend(["/", name]);
            if let (true, Node::Folder(folder)) = (visit(&path, node), node) {
                open.push((path.len(), self.children(folder)));
            }
        }
    }
}
