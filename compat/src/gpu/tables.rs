//! The facts in `data/`, and look-ups on them. Rows are in ascending order.

use std::sync::LazyLock;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};

use super::amd::AmdTarget;
use super::target::{Capability, Target};
use super::version::{CudaLevel, DriverVersion, LibraryVersion, Llvm, PtxIsa, Toolkit};

/// `Toolkit`'s own parser asks these tables whether a toolkit was released, so it cannot read them.
fn toolkit<'de, D: Deserializer<'de>>(cell: D) -> Result<Toolkit, D::Error> {
    CudaLevel::deserialize(cell).map(Toolkit::of_level)
}

fn optional_toolkit<'de, D: Deserializer<'de>>(cell: D) -> Result<Option<Toolkit>, D::Error> {
    Ok(Option::deserialize(cell)?.map(Toolkit::of_level))
}

fn amd_targets<'de, D: Deserializer<'de>>(cell: D) -> Result<Vec<AmdTarget>, D::Error> {
    String::deserialize(cell)?.split_whitespace().map(|word| word.parse().map_err(D::Error::custom)).collect()
}

#[derive(Deserialize)]
pub(crate) struct TargetRow {
    pub(crate) target: Target,
    #[serde(deserialize_with = "toolkit")]
    pub(crate) first_toolkit: Toolkit,
    #[serde(deserialize_with = "optional_toolkit")]
    pub(crate) last_toolkit: Option<Toolkit>,
    pub(crate) min_ptx_isa: PtxIsa,
    pub(crate) first_llvm: Option<Llvm>,
    pub(crate) tegra: bool,
    pub(crate) last_driver_branch: Option<u32>,
}

impl TargetRow {
    pub(crate) fn in_toolkit(&self, toolkit: Toolkit) -> bool {
        self.first_toolkit <= toolkit && self.last_toolkit.is_none_or(|last| toolkit <= last)
    }

    pub(crate) fn in_llvm(&self, llvm: Llvm) -> bool {
        self.first_llvm.is_some_and(|first| first <= llvm)
    }
}

#[derive(Deserialize)]
pub(crate) struct IsaRow {
    pub(crate) ptx_isa: PtxIsa,
    pub(crate) first_toolkit: CudaLevel,
    pub(crate) first_llvm: Option<Llvm>,
    last_llvm: Option<Llvm>,
}

impl IsaRow {
    pub(crate) fn in_llvm(&self, llvm: Llvm) -> bool {
        self.first_llvm.is_some_and(|first| first <= llvm) && self.last_llvm.is_none_or(|last| llvm <= last)
    }
}

#[derive(Deserialize)]
pub(crate) struct ToolkitRow {
    #[serde(deserialize_with = "toolkit")]
    pub(crate) toolkit: Toolkit,
    pub(crate) driver: Option<DriverVersion>,
    pub(crate) min_driver: Option<DriverVersion>,
    pub(crate) max_gcc: Option<LibraryVersion>,
    pub(crate) max_clang: Option<LibraryVersion>,
}

#[derive(Deserialize)]
struct BranchRow {
    branch: u32,
    cuda: CudaLevel,
}

#[derive(Deserialize)]
pub(crate) struct AmdRow {
    pub(crate) processor: AmdTarget,
    pub(crate) generic: Option<AmdTarget>,
    #[serde(deserialize_with = "amd_targets")]
    pub(crate) stand_ins: Vec<AmdTarget>,
}

pub(crate) struct Tables {
    pub(crate) targets: Vec<TargetRow>,
    pub(crate) isas: Vec<IsaRow>,
    pub(crate) toolkit_rows: Vec<ToolkitRow>,
    pub(crate) amd_processors: Vec<AmdRow>,
    branches: Vec<BranchRow>,
}

#[expect(clippy::expect_used, reason = "the files are compiled in, and every test reads them")]
pub(crate) fn rows<T: DeserializeOwned>(file: &str) -> Vec<T> {
    let reader = csv::ReaderBuilder::new().comment(Some(b'#')).from_reader(file.as_bytes());
    reader.into_deserialize().collect::<Result<_, _>>().expect("a table in data/ is malformed")
}

pub(crate) fn tables() -> &'static Tables {
    static TABLES: LazyLock<Tables> = LazyLock::new(|| Tables {
        targets: rows(include_str!("../../data/targets.csv")),
        isas: rows(include_str!("../../data/ptx-isas.csv")),
        toolkit_rows: rows(include_str!("../../data/toolkits.csv")),
        amd_processors: rows(include_str!("../../data/amd-processors.csv")),
        branches: rows(include_str!("../../data/driver-branches.csv")),
    });
    &TABLES
}

impl Tables {
    pub(crate) fn target(&self, target: Target) -> Option<&TargetRow> {
        self.targets.iter().find(|row| row.target == target)
    }

    /// The last driver branch that supports `device`, if NVIDIA has named one.
    pub(crate) fn last_driver_branch(&self, device: Capability) -> Option<u32> {
        self.target(device.plain())?.last_driver_branch
    }

    pub(crate) fn isa(&self, isa: PtxIsa) -> Option<&IsaRow> {
        self.isas.iter().find(|row| row.ptx_isa == isa)
    }

    pub(crate) fn toolkit(&self, toolkit: Toolkit) -> Option<&ToolkitRow> {
        self.toolkit_rows.iter().find(|row| row.toolkit == toolkit)
    }

    pub(crate) fn toolkits(&self) -> impl DoubleEndedIterator<Item = Toolkit> {
        self.toolkit_rows.iter().map(|row| row.toolkit)
    }

    pub(crate) fn amd_processor(&self, processor: &AmdTarget) -> Option<&AmdRow> {
        self.amd_processors.iter().find(|row| row.processor == *processor)
    }

    pub(crate) fn knows_level(&self, level: CudaLevel) -> bool {
        Toolkit::newest_known().is_some_and(|newest| level <= newest.level())
    }

    /// Whether a driver states no level and is of a later branch than any here, and so may provide more than they do.
    pub(crate) fn level_is_a_floor(
        &self,
        version: Option<&DriverVersion>,
        stated: Option<CudaLevel>,
    ) -> bool {
        let newest = self.branches.last().map(|row| row.branch);
        stated.is_none() && version.map(DriverVersion::branch) > newest
    }

    /// The highest ISA that `level` reads and `llvm`, if given, writes.
    pub(crate) fn highest_isa(&self, level: CudaLevel, llvm: Option<Llvm>) -> Option<PtxIsa> {
        let fits = |row: &&IsaRow| row.first_toolkit <= level && llvm.is_none_or(|llvm| row.in_llvm(llvm));
        self.isas.iter().rfind(fits).map(|row| row.ptx_isa)
    }

    /// The highest ISA up to `ceiling` that the tools, where given, write.
    pub(crate) fn highest_isa_up_to(
        &self,
        ceiling: PtxIsa,
        toolkit: Option<Toolkit>,
        llvm: Option<Llvm>,
    ) -> Option<PtxIsa> {
        let fits = |row: &&IsaRow| {
            row.ptx_isa <= ceiling
                && toolkit.is_none_or(|toolkit| row.first_toolkit <= toolkit.level())
                && llvm.is_none_or(|llvm| row.in_llvm(llvm))
        };
        self.isas.iter().rfind(fits).map(|row| row.ptx_isa)
    }

    /// Ascending.
    pub(crate) fn branches(&self) -> impl Iterator<Item = u32> {
        self.branches.iter().map(|row| row.branch)
    }

    /// A branch between two rows (Windows and Jetson have such) provides at least the lower row's level.
    pub(crate) fn level_of_branch(&self, branch: u32) -> Option<CudaLevel> {
        self.branches.iter().rfind(|row| row.branch <= branch).map(|row| row.cuda)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_ascend_because_look_ups_rely_on_it() {
        let t = tables();
        assert!(t.targets.is_sorted_by_key(|row| row.target.capability));
        assert!(t.isas.is_sorted_by(|a, b| a.ptx_isa < b.ptx_isa));
        assert!(t.toolkit_rows.is_sorted_by(|a, b| a.toolkit < b.toolkit));
        assert!(t.branches.is_sorted_by(|a, b| a.branch < b.branch && a.cuda <= b.cuda));
    }

    #[test]
    fn the_tables_agree_with_each_other() {
        let t = tables();
        for row in &t.targets {
            assert!(t.toolkit(row.first_toolkit).is_some(), "{}", row.target);
            assert!(
                t.highest_isa(row.first_toolkit.level(), None) >= Some(row.min_ptx_isa),
                "{}",
                row.target
            );
        }
        for row in &t.amd_processors {
            assert!(
                row.stand_ins.iter().all(|other| other.generic() == row.generic.as_ref()),
                "{}",
                row.processor
            );
        }
        for row in &t.toolkit_rows {
            if let Some(driver) = &row.driver {
                assert_eq!(t.level_of_branch(driver.branch()), Some(row.toolkit.level()));
            }
        }
    }
}
