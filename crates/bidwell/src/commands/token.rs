//! `bidwell token`.

use std::process::ExitCode;

use anyhow::Result;
use bidwell_api::client::Client;
use bidwell_api::{BuiltIn, Issued, NewToken, Page, Rights, Role, TokenStatus};
use bidwell_core::{Key, Span};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::output::text::{ago, since};
use crate::output::{Output, Table, note};
use crate::poll::all_pages;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Make a token and print it, this once
    Create {
        name: Key,
        #[arg(long, value_parser = one_of::<Role>(&["discovery", "read", "deploy", "admin"]))]
        role: Role,
        /// A team whose jobs a deploy token may change; repeat it for several
        #[arg(long = "team", value_name = "TEAM", value_delimiter = ',')]
        teams: Vec<Key>,
        /// The highest priority that a deploy token may give a job [default: 50]
        #[arg(long, value_name = "PRIORITY")]
        max_priority: Option<u32>,
        /// How long the token works, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<Span>,
    },
    /// List the named tokens, without their secrets
    List,
    /// End a token at once
    Revoke { name: Key },
    /// Give admin.token or join.token a new secret, and print it
    Replace {
        #[arg(value_parser = one_of::<BuiltIn>(&["admin", "join"]))]
        name: BuiltIn,
    },
}

fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    names: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(json!(name)))
}

pub async fn token(action: Action, client: &Client, output: Output) -> Result<ExitCode> {
    match action {
        Action::Create { name, role, teams, max_priority, expires_in } => {
            let teams = teams.into_iter().collect();
            let new = NewToken { name, role, teams, max_priority, expires_in };
            let issued = client.create_token(&new).await?;
            show(&issued, "created; keep the token, since it cannot be shown again", output)?;
        }
        Action::List => {
            let items = all_pages(async |query| client.tokens(&query).await).await?;
            let tokens = Page { items, next: None };
            output.show(&tokens, || describe(&tokens.items))?;
        }
        Action::Revoke { name } => {
            client.revoke_token(&name).await?;
            output.show(&json!({"revoked": name}), || format!("{name}: revoked"))?;
        }
        Action::Replace { name } => {
            let issued = client.replace_token(name).await?;
            show(&issued, "replaced, in the auctioneer's data folder too", output)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The token alone goes to standard output, for `$(...)` or a file.
fn show(issued: &Issued, what: &str, output: Output) -> Result<()> {
    note(format_args!("{}: {what}", issued.name));
    output.show(issued, || issued.token.expose().to_owned())
}

fn describe(tokens: &[TokenStatus]) -> String {
    if tokens.is_empty() {
        return "No named tokens yet. `bidwell token create` makes one.".into();
    }
    let mut table = Table::new(["TOKEN", "ROLE", "TEAMS", "MAX PRIORITY", "CREATED", "EXPIRES"]);
    for TokenStatus { name, rights, created_by, created_at, expires_at } in tokens {
        let (teams, priority) = match rights {
            Rights::Deploy { teams, max_priority } => (
                teams.iter().map(Key::as_str).collect::<Vec<_>>().join(","),
                max_priority.to_string(),
            ),
            _ => ("-".into(), "-".into()),
        };
        let expires = match *expires_at {
            None => "never".into(),
            Some(at) if since(at) > Span(0) => format!("expired {}", ago(at)),
            Some(at) => at.to_string(),
        };
        let created = format!("{} by {created_by}", ago(*created_at));
        table.row([name.to_string(), rights.role().to_string(), teams, priority, created, expires]);
    }
    table.to_string()
}
