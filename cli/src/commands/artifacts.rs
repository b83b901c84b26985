//! `gpufleet artifacts`: adds, lists, shows and removes what the server keeps checking.

use clap::ArgGroup;
use gpufleet_api::{Artifact, ArtifactChange};
use gpufleet_compat::{ArtifactName, ArtifactOptions, LabelKey};
use itertools::Itertools;

use crate::args::{CheckSubjectArgs, SourceArgs};
use crate::check_text::{self, count_and_first_names};
use crate::exit::ExitStatus;
use crate::output::{self, or_blank, printable};
use crate::source::{FleetSource, all_artifacts};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct ArtifactsArgs {
    #[command(subcommand)]
    command: Option<ArtifactsCommand>,
    /// Print JSON, as the server does
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum ArtifactsCommand {
    /// Store the description of anything that check reads, with its options, even if the check fails today
    #[command(group(ArgGroup::new("subject").args(CheckSubjectArgs::SUBJECTS).required(true).multiple(true)))]
    Add {
        /// Its name, such as trainer:1.4. An artifact of that name is replaced
        name: ArtifactName,
        #[command(flatten)]
        subject: Box<CheckSubjectArgs>,
    },
    /// List the artifacts, with their verdicts (the default)
    List,
    /// Show an artifact's check on the fleet as it is now; exit with 1 unless it passes
    Show {
        /// The artifact
        name: ArtifactName,
        /// Give a row for each value of this label, such as pool
        #[arg(long, value_name = "LABEL")]
        by: Option<LabelKey>,
        /// Also list each file of each package
        #[arg(long, short)]
        verbose: bool,
    },
    /// List the changes that made an artifact fail or pass, newest first
    History {
        /// The artifact
        name: ArtifactName,
        /// Continue from the end of the last page
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Stop checking an artifact; its history stays
    Remove {
        /// The artifact
        name: ArtifactName,
    },
}

pub(super) fn run(
    args: &ArtifactsArgs,
    source: &SourceArgs,
    fleet: &FleetSource,
) -> anyhow::Result<ExitStatus> {
    let client = fleet.client()?;
    let text = match args.command.as_ref().unwrap_or(&ArtifactsCommand::List) {
        ArtifactsCommand::Add { name, subject } => {
            let request = subject.request_for_any_fleet(&source.registry_settings())?;
            let added = client.add_artifact(name, &subject.query(), &request)?;
            if args.json { output::json(&added)? } else { describe_added(&added)? }
        }
        ArtifactsCommand::List => {
            let all = all_artifacts(client)?;
            if args.json { output::json(&all)? } else { table(&all.items)? }
        }
        ArtifactsCommand::Show { name, by, verbose } => {
            let artifact = client.artifact(name, by.as_ref())?;
            output::print(&if args.json {
                output::json(&artifact)?
            } else {
                describe(&artifact, by.as_ref(), *verbose)?
            })?;
            return Ok(ExitStatus::yes_if(artifact.ok));
        }
        ArtifactsCommand::History { name, cursor } => {
            let page = client.artifact_history(name, cursor.as_deref())?;
            output::note_older_changes(page.next.as_deref().filter(|_| !args.json));
            if args.json {
                output::json(&page)?
            } else {
                output::table(page.items.iter().map(row_of_change))?
            }
        }
        ArtifactsCommand::Remove { name } => {
            client.remove_artifact(name)?;
            String::new()
        }
    };
    output::print(&text)?;
    Ok(ExitStatus::Yes)
}

fn table(artifacts: &[Artifact]) -> anyhow::Result<String> {
    if artifacts.is_empty() {
        return Ok("No artifact is stored. Add one with: gpufleet artifacts add NAME PATH\n".to_owned());
    }
    let row = |artifact: &Artifact| {
        let verdict = match (artifact.is_current, artifact.ok) {
            (false, _) => "NOT CURRENT",
            (true, false) => "FAILS",
            (true, true) => "passes",
        };
        let selector = or_blank(artifact.options.selector.as_ref());
        [
            artifact.name.to_string(),
            verdict.to_owned(),
            artifact.added_at.to_string(),
            selector,
            artifact.message.clone(),
        ]
    };
    output::table_with_heading(["NAME", "VERDICT", "ADDED", "SELECTOR", "NODES"], artifacts.iter().map(row))
}

fn check_of(artifact: &Artifact, by: Option<&LabelKey>, is_verbose: bool) -> anyhow::Result<String> {
    let text = artifact.check.as_ref().map(|check| check_text::check(check, by, is_verbose));
    Ok(text.transpose()?.unwrap_or_default())
}

fn describe_added(artifact: &Artifact) -> anyhow::Result<String> {
    let today = if artifact.ok { "It passes today" } else { "It FAILS today" };
    let check = check_of(artifact, None, false)?;
    Ok(format!(
        "Stored {}. {today}, and is checked again whenever the fleet changes.\n\n{check}",
        artifact.name
    ))
}

fn describe(artifact: &Artifact, by: Option<&LabelKey>, is_verbose: bool) -> anyhow::Result<String> {
    let doubt = if artifact.is_current {
        ""
    } else {
        "The verdict is NOT CURRENT, so it does not pass. As last known:\n"
    };
    let flags = Some(flags(&artifact.options))
        .filter(|flags| !flags.is_empty())
        .map(|flags| format!(", with {flags}"));
    let origin =
        format!("{} was added at {}{}.", artifact.name, artifact.added_at, flags.unwrap_or_default());
    Ok(format!("{doubt}{}\n{}\n", check_of(artifact, by, is_verbose)?, printable(origin)))
}

fn flags(options: &ArtifactOptions) -> String {
    let values = [
        ("selector", or_blank(options.selector.as_ref())),
        ("vendor", or_blank(options.vendor)),
        ("host-arch", or_blank(options.host_arch.as_ref())),
        ("seen-within", or_blank(options.seen_within)),
        ("features", or_blank(options.features)),
        ("environment", or_blank(options.environment.as_ref())),
    ];
    let given = values
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(flag, value)| format!("--{flag} {value}"));
    given.chain(options.strict.then(|| "--strict".to_owned())).join(" ")
}

fn row_of_change(change: &ArtifactChange) -> [String; 3] {
    let nodes = (change.nodes.count > 0).then(|| format!(" ({})", count_and_first_names(&change.nodes)));
    [change.at.to_string(), change.kind.clone(), format!("{}{}", change.message, nodes.unwrap_or_default())]
}
