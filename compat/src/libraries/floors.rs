//! The newest library versions that are safe to build against, and the safe CUDA version.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::rules::CALLBACKS;
use crate::census::{Census, Cohort, CohortId, NodeSet};
use crate::fleet::Fleet;
use crate::node::{Library, SYSTEM, Text};
use crate::selector::Selector;
use crate::target::Vendor;
use crate::time::Timestamp;
use crate::version::{CudaLevel, LibraryVersion};

const MAX_PATHS: usize = 10;
const MAX_ENVIRONMENTS: usize = 100;

/// Whose libraries to look at.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LibraryQuery {
    /// Only the nodes that match.
    pub selector: Option<Selector>,
    /// Only this environment: `system`, or a folder as reports name it. By default all count.
    #[param(value_type = Option<String>, example = "system")]
    pub environment: Option<Text>,
}

impl LibraryQuery {
    fn includes(&self, environment: &str) -> bool {
        // A shell completes a folder's name with a slash.
        let is_wanted =
            |wanted: &Text| wanted.as_str().trim_end_matches('/') == environment.trim_end_matches('/');
        self.environment.as_ref().is_none_or(is_wanted)
    }
}

/// What a fleet's installed libraries allow.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Libraries {
    /// The nodes that match, without the ignored ones.
    pub node_count: u64,
    /// An entry for each library and major.
    pub floors: Vec<Floor>,
    /// The CUDA version that every NVIDIA node can rely on.
    pub safe_cuda: SafeCuda,
    /// The first 100 names that `environment` can take for these nodes.
    pub environments: Vec<String>,
    /// GPU nodes that have never reported libraries. No floor speaks for them.
    pub unreported: NodeSet,
    /// Nodes left out by the label `gpufleet/ignore`.
    pub ignored: NodeSet,
}

/// One major of one library, across the fleet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Floor {
    /// The library.
    pub name: String,
    /// Its major; null for copies of which even that is unknown.
    pub major: Option<u32>,
    /// The oldest version found, and so the newest that is safe to build against; null if none is known.
    pub floor: Option<LibraryVersion>,
    /// The newest version found; null if none is known.
    pub newest: Option<LibraryVersion>,
    /// Whether the floor holds for every GPU node: none is `missing`, `unknown` or `unreported`.
    pub complete: bool,
    /// The nodes behind the floor: those with its minor, since patch levels do not count.
    pub nodes: NodeSet,
    /// The first ten files behind the floor.
    pub paths: Vec<String>,
    /// Nodes with a copy of unknown version, or whose agent could not search every environment.
    pub unknown: NodeSet,
    /// Nodes with a GPU of its vendor that reported their libraries, and lack this major.
    pub missing: NodeSet,
}

/// The lowest, over NVIDIA nodes, of the driver's CUDA level and the installed runtimes' versions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SafeCuda {
    /// The version; null if no node has a known driver or runtime.
    pub version: Option<CudaLevel>,
    /// Whether it holds for every node: there is one, and none is `unknown`.
    pub complete: bool,
    /// The nodes behind it.
    pub nodes: NodeSet,
    /// Nodes whose driver or runtime is unknown, and may be lower. What is known of them counts.
    pub unknown: NodeSet,
    /// The CUPTI callbacks that a profiler can add to its base set at this version, by category.
    pub cupti_callbacks: BTreeMap<String, Vec<String>>,
}

type Copies<'a> = Vec<(CohortId, Option<&'a LibraryVersion>, Option<&'a Text>)>;

struct Survey<'a> {
    census: &'a Census<'a>,
    query: &'a LibraryQuery,
    /// Without the ignored.
    cohorts: Vec<(CohortId, &'a Cohort<'a>)>,
}

impl Fleet {
    /// The library floors and the safe CUDA version of the nodes that `query` chooses.
    pub fn libraries(&self, query: &LibraryQuery, now: Timestamp) -> Libraries {
        Libraries::of(&Census::take_with_stacks(self, query.selector.as_ref(), None, now), query)
    }
}

impl Libraries {
    /// The census has applied the query's selector.
    pub(crate) fn of(census: &Census, query: &LibraryQuery) -> Self {
        let (ignored, cohorts): (Vec<_>, Vec<_>) =
            census.cohorts.iter().enumerate().partition(|(_, cohort)| cohort.standing.is_ignored());
        let survey = Survey { census, query, cohorts };
        let environments: BTreeSet<_> =
            survey.cohorts.iter().flat_map(|(_, cohort)| cohort.stack().environments()).collect();
        Self {
            node_count: survey.cohorts.iter().map(|(_, cohort)| cohort.count).sum(),
            floors: survey.floors(),
            safe_cuda: survey.safe_cuda(),
            environments: environments.into_iter().take(MAX_ENVIRONMENTS).map(str::to_owned).collect(),
            unreported: survey.nodes(|_, c| c.stack().libraries.is_none() && c.profile().may_have_gpu(None)),
            ignored: census.nodes(&ignored.into_iter().map(|(id, _)| id).collect()),
        }
    }
}

impl<'a> Survey<'a> {
    fn nodes(&self, is_chosen: impl Fn(CohortId, &Cohort) -> bool) -> NodeSet {
        let chosen = self.cohorts.iter().filter(|(id, cohort)| is_chosen(*id, cohort));
        self.census.nodes(&chosen.map(|(id, _)| *id).collect())
    }

    fn libraries(&self, cohort: &Cohort<'a>) -> impl Iterator<Item = &'a Library> {
        let libraries = cohort.stack().libraries.iter().flatten();
        libraries.filter(|library| self.query.includes(library.environment.as_str()))
    }

    /// The system is searched apart from the rest, and comes first in a report.
    fn has_gaps(&self, cohort: &Cohort) -> bool {
        cohort.stack().has_gaps()
            && self.query.environment.as_ref().is_none_or(|name| name.as_str() != SYSTEM)
    }

    fn floors(&self) -> Vec<Floor> {
        let mut majors = BTreeMap::<_, Copies>::new();
        for (id, cohort) in &self.cohorts {
            for library in self.libraries(cohort) {
                let copies =
                    majors.entry((library.name.as_str().to_ascii_lowercase(), library.major())).or_default();
                copies.extend(library.loadable().map(|(version, path)| (*id, version, path)));
            }
        }
        majors.into_iter().map(|((name, major), copies)| self.floor(name, major, &copies)).collect()
    }

    fn floor(&self, name: String, major: Option<u32>, copies: &Copies) -> Floor {
        let versions = || copies.iter().filter_map(|(_, version, _)| *version);
        let floor = versions().min();
        let is_lowest =
            |version: Option<&LibraryVersion>| version.zip(floor).is_some_and(|(v, floor)| floor.serves(v));
        let lowest = || copies.iter().filter(|(_, version, _)| is_lowest(*version));
        let paths: BTreeSet<_> = lowest().filter_map(|(_, _, path)| *path).collect();

        let vendor = if name.starts_with("hip") { Vendor::Amd } else { Vendor::Nvidia };
        let having: BTreeSet<_> = copies.iter().map(|(id, ..)| *id).collect();
        let lacks =
            |id, cohort: &Cohort| !having.contains(&id) && cohort.profile().may_have_gpu(Some(vendor));
        let unknown: BTreeSet<_> =
            copies.iter().filter(|(_, version, _)| version.is_none()).map(|(id, ..)| *id).collect();
        let unknown = self.nodes(|id, cohort| unknown.contains(&id) || self.has_gaps(cohort));
        Floor {
            name,
            major,
            floor: floor.cloned(),
            newest: versions().max().cloned(),
            complete: unknown.count == 0 && !self.cohorts.iter().any(|(id, cohort)| lacks(*id, cohort)),
            nodes: self.census.nodes(&lowest().map(|(id, ..)| *id).collect()),
            paths: paths.into_iter().take(MAX_PATHS).map(Text::to_string).collect(),
            unknown,
            missing: self.nodes(|id, cohort| lacks(id, cohort) && cohort.stack().libraries.is_some()),
        }
    }

    /// The driver's level and each runtime's, with `None` for each that is unknown.
    fn levels(&self, cohort: &Cohort<'a>) -> Vec<Option<CudaLevel>> {
        if !cohort.profile().may_have_gpu(Some(Vendor::Nvidia)) {
            return Vec::new();
        }
        let runtimes =
            self.libraries(cohort).filter(|library| library.is("cudart")).flat_map(Library::loadable);
        let runtimes = runtimes.map(|(version, _)| Some(version?.toolkit()?.level())).pad_using(1, |_| None);
        let unseen = self.has_gaps(cohort).then_some(None);
        runtimes.chain(unseen).chain([cohort.profile().driver().map(|driver| driver.level)]).collect()
    }

    fn safe_cuda(&self) -> SafeCuda {
        let levels: BTreeMap<_, _> =
            self.cohorts.iter().map(|(id, cohort)| (*id, self.levels(cohort))).collect();
        let version = levels.values().flatten().flatten().min().copied();
        let having =
            |level| self.nodes(|id, _| levels.get(&id).is_some_and(|levels| levels.contains(&level)));
        let unknown = having(None);
        let mut cupti_callbacks = BTreeMap::<_, Vec<_>>::new();
        for row in CALLBACKS.iter() {
            let allowed = (Some(row.from) <= version).then(|| row.callback.clone());
            cupti_callbacks.entry(row.category.clone()).or_default().extend(allowed);
        }
        SafeCuda {
            version,
            complete: version.is_some() && unknown.count == 0,
            nodes: version.map(|version| having(Some(version))).unwrap_or_default(),
            unknown,
            cupti_callbacks,
        }
    }
}
