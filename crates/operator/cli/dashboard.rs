//! `operator dashboard`: a link that signs a browser in, and the way to sign all of them out.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::Context;

use super::output::note;
use crate::config::{Role, Source};
use crate::daemon::{self, Request};
use crate::dashboard;
use crate::store::Store;

#[derive(clap::Args)]
pub(super) struct Dashboard {
    /// End every session and every unused link instead
    #[arg(long)]
    sign_out: bool,
}

pub(super) async fn run(options: Dashboard, source: &Source) -> anyhow::Result<()> {
    if options.sign_out { sign_out(source).await } else { print_link(source).await }
}

async fn print_link(source: &Source) -> anyhow::Result<()> {
    let gateway = source.load(Role::Local)?.gateway;
    // While no gateway holds the port, another program could, and would be given the code.
    daemon::ask_daemon(&gateway.state_dir, Request::Status)
        .await
        .context("the dashboard needs a running gateway")?;
    let code = dashboard::new_code(&Store::open(&gateway.state_dir, gateway.database.as_ref())?).await?;
    writeln!(std::io::stdout(), "http://{}/dashboard/#code={code}", reachable(gateway.address))?;
    note("Open this link in a browser. It works once, for 10 minutes.");
    Ok(())
}

/// Mistakes in the other settings must not stand in the way of this.
async fn sign_out(source: &Source) -> anyhow::Result<()> {
    let location = super::locate_store(source)?;
    let ended = match Store::open_existing(&location.state_dir, location.database.as_ref())? {
        Some(store) => dashboard::sign_out_all(&store).await?,
        None => 0,
    };
    note(if ended == 0 { "Nobody was signed in." } else { "Every session and every unused link has ended." });
    Ok(())
}

/// The link names an address, because `localhost` could also lead to a command that listens on the other loopback.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V4(_) if address.ip().is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) if address.ip().is_unspecified() => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}
