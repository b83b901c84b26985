//! The forms of inventory that are read.

use std::fmt;

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Form {
    /// nvidia-smi --query-gpu=... --format=csv
    #[value(alias = "nvidia-smi")]
    NvidiaSmiCsv,
    /// nvidia-smi -q -x
    NvidiaSmiXml,
    /// kubectl get nodes -o json
    Kubernetes,
    /// kubectl get resourceslices -o json
    #[value(name = "resourceslices")]
    ResourceSlices,
    /// sinfo -N -h -o '%N %G %P'
    Slurm,
    /// rocminfo
    Rocminfo,
    /// CSV with a column of hosts
    Spreadsheet,
    /// gpufleet export
    Inventory,
    /// gpufleet-agent probe --json
    Probe,
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().unwrap_or_default().get_name())
    }
}
