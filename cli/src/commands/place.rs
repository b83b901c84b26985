//! `gpufleet place`: the nodes that a job can run on, in a scheduler's form.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::ArgGroup;
use gpufleet_api::PlaceRequest;
use gpufleet_compat::internal::place;
use gpufleet_compat::{ArtifactName, CheckQuery, CheckRequest, PlaceFormat, PlaceOptions, Placement};
use itertools::Itertools;
use serde_json::Value;

use crate::args::{CheckSubjectArgs, KeywordParser, SourceArgs};
use crate::check_text::{paragraph_of_cause, warning};
use crate::exit::ExitStatus;
use crate::output::{self, printable};
use crate::source::{Checker, FleetSource, selected_labels};
use crate::wording::with_overriding_flag;
use crate::{files, slurm};

/// An artifact has its own of these.
const CHECK_FLAGS: [&str; 17] = [
    "files",
    "targets",
    "toolkit",
    "library",
    "preset",
    "environment",
    "allow_partial",
    "policy",
    "strict",
    "features",
    "exclude",
    "root",
    "variables",
    "platform",
    "vendor",
    "host_arch",
    "seen_within",
];

#[derive(clap::Args)]
#[group(skip)]
#[command(group(ArgGroup::new("subject").args(CheckSubjectArgs::SUBJECTS).arg("artifact").required(true).multiple(true)))]
pub(super) struct PlaceArgs {
    #[command(flatten)]
    subject: CheckSubjectArgs,
    /// Place a stored artifact, with its own options; --selector narrows its selector
    #[arg(long, value_name = "NAME", conflicts_with_all = CHECK_FLAGS)]
    artifact: Option<ArtifactName>,
    /// Also admit the nodes whose verdict is unknown
    #[arg(long)]
    allow_unknown: bool,
    /// Answer even if the server has been without its database for a long time
    #[arg(long)]
    allow_stale: bool,

    /// What to print: the ids of the passing nodes, the other nodes for sbatch --exclude, or a pod's affinity
    #[arg(long, help_heading = "Output", default_value = "nodes", value_parser = KeywordParser::<PlaceFormat>::new(PlaceFormat::WORDS))]
    format: PlaceFormat,
    /// For slurm-exclude: a file with the names of all Slurm's nodes [default: ask sinfo]
    #[arg(long, help_heading = "Output", value_name = "FILE")]
    slurm_nodes: Option<PathBuf>,
    /// For k8s-affinity: your manifest, or its pod's affinity, as YAML or JSON. The output keeps your rules
    #[arg(long, help_heading = "Output", value_name = "FILE")]
    affinity: Option<PathBuf>,
    /// For k8s-affinity: name each node, for a cluster without the labels of GPU feature discovery
    #[arg(long, help_heading = "Output")]
    by_name: bool,
    /// Print the whole answer as JSON, as the server does
    #[arg(long, help_heading = "Output")]
    json: bool,
}

pub(super) fn run(args: &PlaceArgs, source: &SourceArgs, fleet: &FleetSource) -> anyhow::Result<ExitStatus> {
    let mut query = args.subject.query();
    query.allow_stale = args.allow_stale.then_some(true);
    let placement = ask(args, source, fleet, &query)?;
    if args.json {
        output::print_json(&placement)?;
    } else {
        output::explain(&explanation(&placement));
        // Without a node nothing is printed: an empty value would mean "anywhere".
        if let Some(value) = placement.value.as_ref().filter(|_| placement.ok) {
            output::print(&format!("{value}\n"))?;
        }
    }
    Ok(ExitStatus::yes_if(placement.ok))
}

fn ask(
    args: &PlaceArgs,
    source: &SourceArgs,
    fleet: &FleetSource,
    query: &CheckQuery,
) -> anyhow::Result<Placement> {
    let options = options(args)?;
    let read_files =
        |checker: &Checker<'_>| args.subject.request_for(checker, None, &source.registry_settings());
    match fleet {
        FleetSource::Server(client) => {
            let mut request = PlaceRequest::new(options);
            request.artifact = args.artifact.clone();
            if request.artifact.is_none() {
                request.check = Some(read_files(&fleet.checker(query, None)?)?);
            }
            client.place(query, &request).map_err(with_overriding_flag)
        }
        FleetSource::File(_) if args.artifact.is_some() => {
            bail!("--artifact needs the server that stores it")
        }
        FleetSource::File(file) => {
            // Standard input can be read only once.
            let (fleet, now) = file.with_labels(selected_labels(query.selector.as_ref(), None)).fleet()?;
            let checker: Checker<'_> =
                Box::new(|request: &CheckRequest| Ok(fleet.check(request, query, now)?));
            Ok(place(&fleet, &read_files(&checker)?, query, &options, now)?)
        }
    }
}

fn options(args: &PlaceArgs) -> anyhow::Result<PlaceOptions> {
    let mut options = PlaceOptions::new(args.format);
    options.allow_unknown = args.allow_unknown;
    options.by_name = args.by_name;
    options.affinity = args.affinity.as_deref().map(read_affinity).transpose()?;
    options.slurm_nodes = match &args.slurm_nodes {
        Some(file) => Some(slurm::nodes_in_file(file)?),
        None if args.format == PlaceFormat::SlurmExclude => slurm::nodes_of_cluster()?,
        None => None,
    };
    Ok(options)
}

/// JSON is YAML too.
fn read_affinity(path: &Path) -> anyhow::Result<Value> {
    let read = || {
        let bytes = files::read(path)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let options = serde_saphyr::options! { with_snippet: false };
        let affinity: Value = serde_saphyr::from_str_with_options(&text, options)?;
        anyhow::ensure!(
            affinity.is_object(),
            "expected a pod's affinity, with `nodeAffinity`; {{}} if it has none"
        );
        anyhow::Ok(affinity)
    };
    read().with_context(|| files::name(path))
}

/// A pipeline's log gets the causes only if they leave it without a node.
fn explanation(placement: &Placement) -> String {
    let causes = placement
        .causes
        .iter()
        .filter(|_| !placement.ok)
        .map(|cause| format!("\n{}", paragraph_of_cause(cause)));
    let warnings = placement.warnings.iter().map(warning).join("");
    format!("{}.\n{warnings}{}", printable(&placement.message), causes.format(""))
}
