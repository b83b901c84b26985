//! NVML's brand of a GPU, on which a container's requirements and cuda-compat depend.

use super::model::table_names;
use crate::value::keyword_enum;

keyword_enum! {
    /// A GPU's brand, in the order of NVML's numbers, and spelled as in a container's requirements.
    Brand {
        /// NVML's own word for a GPU of no brand that it knows.
        Unknown = "unknown",
        /// Workstations, up to Turing.
        Quadro = "quadro",
        /// Data centres, in older drivers.
        Tesla = "tesla",
        /// Displays.
        Nvs = "nvs",
        /// vGPUs, in older drivers.
        Grid = "grid",
        /// Consumers.
        GeForce = "geforce",
        /// Consumers.
        Titan = "titan",
        /// A vGPU.
        VApps = "vapps",
        /// A vGPU.
        Vpc = "vpc",
        /// A vGPU.
        Vcs = "vcs",
        /// A vGPU.
        Vws = "vws",
        /// A vGPU.
        CloudGaming = "cloudgaming",
        /// Workstations.
        QuadroRtx = "quadrortx",
        /// Workstations.
        NvidiaRtx = "nvidiartx",
        /// Data centres.
        Nvidia = "nvidia",
        /// Consumers.
        GeForceRtx = "geforcertx",
        /// Consumers.
        TitanRtx = "titanrtx",
    }
}

const GEFORCE: &[Brand] = &[Brand::GeForce, Brand::GeForceRtx];
const TITAN: &[Brand] = &[Brand::Titan, Brand::TitanRtx, Brand::GeForce];
const QUADRO: &[Brand] = &[Brand::Quadro, Brand::QuadroRtx, Brand::NvidiaRtx, Brand::Nvidia];
const DATA_CENTRE: &[Brand] = &[Brand::Tesla, Brand::Nvidia];
const VGPU: &[Brand] = &[Brand::Grid, Brand::VApps, Brand::Vpc, Brand::Vcs, Brand::Vws, Brand::CloudGaming];

/// How the names of data-centre GPUs start, before their number: `A100`, `GH200`, `L40S`.
const DATA_CENTRE_LETTERS: [&str; 9] = ["a", "ax", "b", "gb", "gh", "h", "l", "pg", "v"];

impl Brand {
    fn all() -> impl Iterator<Item = Self> {
        Self::WORDS.iter().filter_map(|word| word.parse().ok())
    }

    /// NVML's number for it.
    pub(crate) fn number(self) -> u32 {
        self as u32
    }

    pub(crate) fn is_for_data_centre(self) -> bool {
        DATA_CENTRE.contains(&self)
    }

    /// Every brand that a GPU may have. Which of a line's brands NVML reports varies with the driver.
    pub(crate) fn candidates(reported: Option<&str>, name: Option<&str>) -> Vec<Self> {
        if let Some(brand) = reported.and_then(|word| word.parse().ok()) {
            return vec![brand];
        }
        name.and_then(brands_of_name).unwrap_or_else(|| Self::all().collect())
    }
}

fn brands_of_name(name: &str) -> Option<Vec<Brand>> {
    let lower = name.to_lowercase();
    if lower.starts_with("grid") || has_vgpu_profile(&lower) {
        return Some(VGPU.to_vec());
    }
    if lower.contains("geforce") && !lower.contains("tit") {
        return Some(GEFORCE.to_vec());
    }
    let lines: Option<Vec<_>> = table_names(name).into_iter().map(brands_of_table_name).collect();
    Some(lines?.concat()).filter(|brands| !brands.is_empty())
}

/// As in `a10-24q`.
fn has_vgpu_profile(name: &str) -> bool {
    let profile = name.rsplit_once('-').and_then(|(_, last)| last.strip_suffix(['a', 'b', 'c', 'q']));
    profile.is_some_and(|memory| memory.parse::<u8>().is_ok())
}

fn brands_of_table_name(name: &str) -> Option<&'static [Brand]> {
    let name = name.to_lowercase();
    let letters = name.split(|c: char| c.is_ascii_digit()).next()?;
    match name.split(' ').next()? {
        _ if name.contains("titan") => Some(TITAN),
        "geforce" => Some(GEFORCE),
        "quadro" | "rtx" => Some(QUADRO),
        "tesla" | "t4" | "t4g" => Some(DATA_CENTRE),
        "grid" => Some(VGPU),
        _ if letters == "t" => Some(QUADRO),
        // It is in a desktop, and no report of its brand was found.
        "gb10" => None,
        _ => DATA_CENTRE_LETTERS.contains(&letters).then_some(DATA_CENTRE),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_lines_brands() {
        let lines = [
            (GEFORCE, "NVIDIA GeForce RTX 4090|3090|rtx2080ti|NVIDIA GeForce ...|GeForce RTX 6090"),
            (TITAN, "NVIDIA TITAN V|titanrtx|GeForce GTX TITAN X"),
            (QUADRO, "NVIDIA RTX A6000|a4000|Quadro P400|NVIDIA T400|nvidia-rtx-pro-6000"),
            (DATA_CENTRE, "V100|Tesla T4|NVIDIA A100-SXM4-80GB|h100|L40S|GH200|B200|A10G"),
            (VGPU, "GRID V100DX-16Q|NVIDIA A10-24Q"),
        ];
        for (brands, names) in lines {
            for name in names.split('|') {
                let found = Brand::candidates(None, Some(name));
                assert!(found.iter().all(|brand| brands.contains(brand)), "{name}: {found:?}");
                assert!(found.contains(&brands[0]), "{name}");
            }
        }
        for name in [None, Some("Graphics Device"), Some("GB10"), Some("CMP 50HX")] {
            assert_eq!(Brand::candidates(None, name).len(), Brand::WORDS.len(), "{name:?}");
        }
    }

    #[test]
    fn a_report_wins_over_the_name() {
        assert_eq!(Brand::candidates(Some("VWS"), Some("Tesla T4")), [Brand::Vws]);
        assert_eq!([Brand::GeForce, Brand::Nvidia, Brand::TitanRtx].map(Brand::number), [5, 14, 16]);
    }
}
