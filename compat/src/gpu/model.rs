//! What a GPU's name or PCI id says about it, for inventories that state no capability.

use std::sync::LazyLock;

use foldhash::HashMap;
use itertools::Itertools;
use serde::Deserialize;

use super::any_vendor::{GpuCapability, Vendor};
use super::tables::rows;
use crate::value::HostArch;

/// What all GPUs of one model share.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuModel {
    /// What they run.
    pub capability: GpuCapability,
    /// The architecture of the processor that they come with, as Grace and Tegra parts do.
    pub host_arch: Option<HostArch>,
}

#[derive(Deserialize)]
struct NameRow {
    name: String,
    capability: GpuCapability,
    host_arch: Option<HostArch>,
}

#[derive(Deserialize)]
struct ChipRow {
    capability: GpuCapability,
    vendor_id: String,
    device_ids: String,
}

const NVIDIA_BRANDS: [&str; 4] = ["nvidia", "geforce", "tesla", "grid"];
const AMD_BRANDS: [&str; 3] = ["amd", "radeon", "instinct"];
/// People leave these out, but they tell the Quadro RTX 4000 from the RTX 4000 Ada.
const SERIES: [&str; 6] = ["quadro", "rtx", "gtx", "gt", "rx", "pro"];
/// Manuals add these to a model, and so do some models' own names. Each has the capabilities that it stands for.
const ARCHITECTURES: [(&str, &str); 11] = [
    ("fermi", "2.0 2.1"),
    ("kepler", "3.0 3.2 3.5 3.7"),
    ("maxwell", "5.0 5.2 5.3"),
    ("pascal", "6.0 6.1 6.2"),
    ("volta", "7.0 7.2"),
    ("turing", "7.5"),
    ("ampere", "8.0 8.6 8.7"),
    ("ada", "8.9"),
    ("lovelace", "8.9"),
    ("hopper", "9.0"),
    ("blackwell", "10.0 10.3 11.0 12.0 12.1"),
];
/// Words that are typed with no space after them, as in `rtxa6000` and `titanv`.
const PREFIXES: [&str; 8] = ["nvidia", "geforce", "tesla", "quadro", "rtx", "gtx", "pro", "titan"];
/// Packaging, and how the GPU is shared out. None of it changes the chip.
const PACKAGING: &str = "ac accelerator accelerators active card cards cnx core dc design dgx dgxs edition \
    embedded fhhl founders gddr generation gpu gpus hbm hf hgx invalid laptop lc max maxq me mega mig mobile nvgpu \
    nvl nvlink oam oem pci pcie q server sff shared superchip sxm tensor vf vws with workstation";
/// What follows the number in a memory size, a MIG slice (`1g.5gb`), a vGPU profile (`24Q`) or `HBM3e`.
const UNITS: [&str; 9] = ["gb", "gib", "g", "a", "b", "c", "cme", "q", "e"];

/// A name, reduced to what tells models apart.
struct ModelName {
    /// `a 100` for `NVIDIA A100-SXM4-80GB`.
    model: String,
    qualifiers: Vec<&'static str>,
}

/// Runs of letters and runs of digits, and whether each goes on from the one before without a break.
fn words(name: &str) -> Vec<(&str, bool)> {
    let mut words = Vec::new();
    for whole in name.split(|c: char| !c.is_alphanumeric()) {
        let mut rest = whole;
        while let Some(first) = rest.chars().next() {
            let run = rest.find(|c: char| c.is_ascii_digit() != first.is_ascii_digit()).unwrap_or(rest.len());
            let prefix = PREFIXES.iter().find(|prefix| rest.starts_with(**prefix));
            let (word, after) = rest.split_at(prefix.map_or(run, |prefix| prefix.len()));
            words.push((word, rest.len() < whole.len()));
            rest = after;
        }
    }
    words
}

/// The words that narrow a model down, and are no part of it.
fn all_qualifiers() -> impl Iterator<Item = &'static str> {
    let architectures = ARCHITECTURES.into_iter().map(|(word, _)| word);
    SERIES.into_iter().chain(NVIDIA_BRANDS).chain(AMD_BRANDS).chain(architectures).chain(["grace"])
}

impl ModelName {
    fn of(name: &str) -> Self {
        let name = name.to_lowercase();
        let mut words = words(&name).into_iter().peekable();
        let mut model = Vec::new();
        let mut qualifiers = Vec::new();
        let mut is_numbered = false;
        let mut follows_model = false;
        while let Some((word, is_joined)) = words.next() {
            let qualifier = all_qualifiers().find(|known| *known == word);
            qualifiers.extend(qualifier);
            let number = word.parse::<u32>().ok();
            let is_model = match number {
                Some(_) if is_joined && follows_model => true,
                Some(number) => {
                    let unit =
                        words.next_if(|(next, _)| *next == "gb" || (is_numbered && UNITS.contains(next)));
                    // `v100-32` ends in a size, and `3090 4090` does not.
                    unit.is_none() && !(is_numbered && number < 200)
                }
                None => qualifier.is_none() && !PACKAGING.split(' ').contains(&word),
            };
            if is_model {
                model.push(word);
                is_numbered |= number.is_some();
            }
            follows_model = is_model;
        }
        Self { model: model.join(" "), qualifiers }
    }

    /// Those among `candidates` that have all the qualifiers of this name.
    fn choose(&self, candidates: impl Iterator<Item = &'static Candidate>) -> Vec<&'static Candidate> {
        candidates
            .filter(|row| self.qualifiers.iter().all(|qualifier| row.qualifiers.contains(qualifier)))
            .collect()
    }
}

struct Candidate {
    /// As the table spells it.
    name: String,
    /// Those that its name may have.
    qualifiers: Vec<&'static str>,
    model: GpuModel,
}

type Candidates = HashMap<String, Vec<Candidate>>;

static CANDIDATES: LazyLock<Candidates> = LazyLock::new(candidates);

fn names() -> Vec<NameRow> {
    rows(include_str!("../../data/gpu-names.csv"))
}

fn candidates() -> Candidates {
    let mut candidates = Candidates::default();
    for NameRow { name, capability, host_arch } in names() {
        let ModelName { model, mut qualifiers } = ModelName::of(&name);
        qualifiers.extend(if capability.vendor() == Vendor::Amd { &AMD_BRANDS[..] } else { &NVIDIA_BRANDS });
        let spelled = capability.to_string();
        let architectures =
            ARCHITECTURES.iter().filter(|(_, all)| all.split(' ').contains(&spelled.as_str()));
        qualifiers.extend(architectures.map(|(word, _)| word));
        qualifiers.extend(host_arch.is_some().then_some("grace"));
        candidates.entry(model).or_default().push(Candidate {
            name,
            qualifiers,
            model: GpuModel { capability, host_arch },
        });
    }
    candidates
}

/// For a name of which nvidia-smi printed only the start.
fn candidates_of_cut_name(start: &str) -> Vec<&'static Candidate> {
    let start = start.to_lowercase();
    let last_word = words(&start).last().map(|(word, _)| *word).filter(|word| start.ends_with(word));
    let cut_word = last_word.unwrap_or_default();
    let name = ModelName::of(&start[..start.len() - cut_word.len()]);
    let is_numbered = name.model.contains(|c: char| c.is_ascii_digit());
    let mut other_words = all_qualifiers().chain(PACKAGING.split(' ')).chain(UNITS);
    let may_end_model = other_words.any(|word| word.starts_with(cut_word))
        || (is_numbered && cut_word.starts_with(|c: char| c.is_ascii_digit()));
    let fits = |model: &str| {
        let Some(rest) = model.strip_prefix(&name.model) else { return false };
        let is_at_word = name.model.is_empty() || rest.is_empty() || rest.starts_with(' ');
        is_at_word && (may_end_model || rest.trim_start().starts_with(cut_word))
    };
    name.choose(CANDIDATES.iter().filter(|(model, _)| fits(model)).flat_map(|(_, candidates)| candidates))
}

fn candidates_of(name: &str) -> Vec<&'static Candidate> {
    if name.len() > 200 || name.contains(['/', ',', '&', '?']) {
        return Vec::new();
    }
    if let Some(start) = name.strip_suffix("...").or_else(|| name.strip_suffix('…')) {
        return candidates_of_cut_name(start);
    }
    let reduced = ModelName::of(name);
    // `3090` is a GeForce, but both vendors have made a `780M`.
    let leading_digits = reduced.model.bytes().take_while(u8::is_ascii_digit).count();
    if reduced.qualifiers.is_empty() && (1..4).contains(&leading_digits) {
        return Vec::new();
    }
    // Before Pascal, a laptop's GPU had an M after the number, and often another chip than its namesake.
    let is_mobile = ["mobile", "laptop"].iter().any(|word| name.to_ascii_lowercase().contains(word));
    let of_laptop = is_mobile.then(|| CANDIDATES.get(&format!("{} m", reduced.model))).flatten();
    reduced.choose(of_laptop.into_iter().chain(CANDIDATES.get(&reduced.model)).flatten())
}

/// The table's spelling of each model that a name may stand for.
pub(super) fn table_names(name: &str) -> Vec<&'static str> {
    candidates_of(name).into_iter().map(|row| row.name.as_str()).collect()
}

impl GpuModel {
    /// The model of this name, as nvidia-smi, Kubernetes, Slurm, a cloud or a person spells it. `None` if the name is
    /// not in the table, or fits GPUs of several capabilities, as `RTX 6000` and `NVIDIA GeForce ...` do.
    pub fn named(name: &str) -> Option<&'static Self> {
        candidates_of(name).into_iter().map(|row| &row.model).all_equal_value().ok()
    }
}

impl GpuCapability {
    /// The capability of the chip with this PCI vendor and device id, such as `10de:2330`.
    pub fn of_pci_id(id: &str) -> Option<&'static Self> {
        static CHIPS: LazyLock<Vec<ChipRow>> = LazyLock::new(|| rows(include_str!("../../data/pci-ids.csv")));
        let (vendor, device) = id.split_once(':')?;
        let has_id = |chip: &&ChipRow| {
            chip.vendor_id.eq_ignore_ascii_case(vendor)
                && chip.device_ids.split(' ').any(|id| id.eq_ignore_ascii_case(device))
        };
        CHIPS.iter().find(has_id).map(|chip| &chip.capability)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::tables;

    fn capability(name: &str) -> Option<String> {
        GpuModel::named(name).map(|model| model.capability.to_string())
    }

    #[test]
    fn every_name_gives_its_own_row_unless_older_chips_shared_it() {
        for row in names() {
            let found = GpuModel::named(&row.name).map(|model| &model.capability);
            let is_old = row.capability.nvidia().is_some_and(|capability| capability.major < 6);
            assert!(found == Some(&row.capability) || (found.is_none() && is_old), "{}", row.name);
            let is_known = match &row.capability {
                GpuCapability::Nvidia(capability) => tables().target(capability.plain()).is_some(),
                GpuCapability::Amd(target) => tables().amd_processor(target).is_some(),
                GpuCapability::Unrecognized(_) => false,
            };
            assert!(is_known, "{}", row.name);
        }
    }

    #[test]
    fn names_are_read_as_tools_clouds_and_people_spell_them() {
        let spellings = [
            (
                "7.0",
                "tesla_v100-sxm3-32gb|Tesla V100S-PCIE-32GB|v100-32|NVIDIA_TESLA_V100|titanv|GRID V100DX-16Q",
            ),
            (
                "7.5",
                "nvidia-tesla-t4-vws|Tesla-T4-SHARED|Quadro RTX 4000|rtx2080ti|2080_ti|rtx8000|titanrtx|T4 16GB GDDR6",
            ),
            (
                "8.0",
                "A100|a100_0|nvidia_a100_1g.5gb|NVIDIA-A100-SXM4-40GB-MIG-1g.5gb|80GB A100|GRID A100D-80C",
            ),
            (
                "8.6",
                "A10|NVIDIA A10G|NVIDIA A10-24Q|rtxa6000|a4000|NVIDIA RTX A1000|3090|RTX 3050 Laptop GPU",
            ),
            ("8.9", "NVIDIA RTX 4000 SFF Ada Generation|rtx6000ada|l40s|GeForce RTX 3050 A Laptop GPU|4090D"),
            (
                "9.0",
                "nvidia-h100-mega-80gb|NVIDIA H100 80GB HBM3|h100nvl|DGX H100|NVIDIA H20-3e|NVIDIA GH200 144G HBM3e",
            ),
            ("12.0", "nvidia-rtx-pro-6000|NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition"),
            ("7.5", "rtx2070s|gtx_1660s"),
            ("8.9", "rtx4070s|RTX 4080S"),
            ("5.0", "Quadro M1000 Mobile"),
            ("8.9", "NVIDIA RTX 2000 Ada Generation Laptop GPU"),
            ("5.2", "GeForce GTX TITAN X|Quadro M2200 Mobile|GTX 960"),
            ("6.1", "TITAN X (Pascal)|p40|Quadro P400|gtx1080ti"),
            ("gfx942", "mi300x|AMD_Instinct_MI300X_OAM|MI300"),
            ("7.0", "Volta V100 GPUs|Tesla V100-SXM2...|Tesla V100S-PCI..."),
            ("7.5", "GeForce RTX 208...|GeForce GTX 166...|RTX 6000 Turing"),
            ("8.0", "NVIDIA A100-SXM...|NVIDIA A100 80G...|A100-PCIE-4…|Ampere A100"),
            ("8.6", "NVIDIA RTX A6...|NVIDIA GeForce RTX 3060 ..."),
            ("8.9", "NVIDIA RTX 6000 Ada Gene...|L40S (Ada Lovelace)"),
            ("9.0", "NVIDIA H100 80G...|GH200 Grace Hopper Superchip"),
            ("12.0", "NVIDIA RTX PRO 6000 Blac..."),
        ];
        for (expected, names) in spellings {
            for name in names.split('|') {
                assert_eq!(capability(name).as_deref(), Some(expected), "{name}");
            }
        }
    }

    #[test]
    fn a_name_that_leaves_doubt_gives_nothing() {
        let names = "|gpu|rtx|tesla|Graphics Device|RTX 6000|rtx4000|titanx|GeForce GT 730|GTX 860M|780M|Radeon 780M|\
            AMD A10|Intel Arc A40|A30/40|A100+A40|RTX 3090 4090|A10000|H100X9|a2-highgpu-1g|p4d.24xlarge|1g.5gb|A100?|\
            Quadro M2000 Mobile|GTX 960 (laptop)|NVIDIA GeForce ...|NVIDIA RTX 6000...|NVIDIA RTX 4000 ...|\
            GeForce GTX TIT...|NVIDIA A10...|NVIDIA GeForce RTX 3050 ...|GeForce GTX 9...|...|Volta A100|Hopper";
        for name in names.split('|') {
            assert_eq!(capability(name), None, "{name}");
        }
    }

    #[test]
    fn no_name_gives_another_capability_for_being_cut() {
        for row in names() {
            for length in 1..=row.name.len() {
                let cut = format!("{}...", &row.name[..length]);
                assert!(
                    GpuModel::named(&cut).is_none_or(|model| model.capability == row.capability),
                    "{cut}"
                );
            }
        }
    }

    #[test]
    fn a_pci_id_names_one_chip_of_one_vendor() {
        let chips: Vec<ChipRow> = rows(include_str!("../../data/pci-ids.csv"));
        assert!(
            chips
                .iter()
                .flat_map(|chip| chip.device_ids.split(' ').map(|id| (&chip.vendor_id, id)))
                .all_unique()
        );
        let found = ["10DE:2184", "10de:20b2", "1002:74a1", "1002:2184", "10de:22a3", "00de:0000"]
            .map(|id| GpuCapability::of_pci_id(id).map(ToString::to_string).unwrap_or_default());
        assert_eq!(found, ["7.5", "8.0", "gfx942", "", "", ""]);
    }
}
