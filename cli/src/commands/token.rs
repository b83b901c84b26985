//! `gpufleet token`: creates, lists and revokes the server's tokens.

use anyhow::{Context, ensure};
use gpufleet_api::{Client, NewToken, Role};
use gpufleet_compat::Text;

use crate::output::{self, or_blank};
use crate::source::FleetSource;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct TokenArgs {
    #[command(subcommand)]
    command: TokenCommand,
    /// Print JSON, as the server does
    #[arg(long, global = true)]
    json: bool,
    /// The server's admin token, if --token is not given
    #[arg(long, global = true, env = "GPUFLEET_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    admin_token: Option<String>,
}

#[derive(clap::Subcommand)]
enum TokenCommand {
    /// Create a token and print it; it cannot be shown again
    Create {
        /// read, for pipelines; enrol, for agents; or admin
        #[arg(long)]
        role: Role,
        /// With the role read: also allow it to add, replace and remove artifacts
        #[arg(long)]
        write_artifacts: bool,
        /// A name that says what it is for, shown in the list
        #[arg(long)]
        name: Option<Text>,
    },
    /// List tokens, without their secrets
    List,
    /// Revoke a token
    Revoke {
        /// Its id in the list
        id: i64,
    },
}

pub(super) fn run(args: TokenArgs, source: &FleetSource, has_token: bool) -> anyhow::Result<()> {
    let client = source.client()?;
    let client = match &args.admin_token {
        Some(admin_token) if !has_token => client.with_token(admin_token),
        _ => client.clone(),
    };
    match args.command {
        TokenCommand::Create { role, write_artifacts, name } => {
            ensure!(
                !write_artifacts || role == Role::Read,
                "--write-artifacts can be used only with --role read"
            );
            let mut request = NewToken::default();
            request.role = role;
            request.writes_artifacts = write_artifacts;
            request.name = name;
            create(&client, &request, args.json)
        }
        TokenCommand::List => list(&client, args.json),
        TokenCommand::Revoke { id } => Ok(client.revoke_token(id)?),
    }
}

fn create(client: &Client, request: &NewToken, json: bool) -> anyhow::Result<()> {
    let created = client.create_token(request)?;
    if json {
        return output::print_json(&created);
    }
    let secret = created.token.context("the server sent no secret")?;
    output::print(&format!("{secret}\n"))
}

fn list(client: &Client, json: bool) -> anyhow::Result<()> {
    let tokens = client.tokens()?;
    if json {
        return output::print_json(&tokens);
    }
    let rows = tokens.items.into_iter().map(|token| {
        [
            token.id.to_string(),
            token.role.as_str().to_owned() + if token.writes_artifacts { "+artifacts" } else { "" },
            token.created_at.to_string(),
            or_blank(token.revoked_at),
            or_blank(token.name),
        ]
    });
    output::print(&output::table_with_heading(["ID", "ROLE", "CREATED", "REVOKED", "NAME"], rows)?)
}
