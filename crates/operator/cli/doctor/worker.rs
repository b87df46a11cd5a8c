//! Checks of a worker, from its gateway or on its own machine.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use reqwest::StatusCode;
use serde_json::{Value, json};

use super::{Check, Finding};
use crate::config::{Config, Secret, WorkerSettings};
use crate::{client, service, text};

const CHECK: Check = Check("worker");
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 16 << 10;

/// The worker that these settings are for.
pub(super) async fn own(config: &Config) -> Vec<Finding> {
    let (address, token) = (config.worker.address, config.worker.token.as_ref());
    let remedy = "set worker.token or WORKER_INTERNAL_TOKEN to a long random string";
    let mut findings = match (token, address.ip().is_loopback()) {
        (Some(_), _) => Vec::new(),
        (None, true) => vec![CHECK.warning("there is no token, so it starts only with --no-token", remedy)],
        (None, false) => {
            vec![CHECK.failure(format!("there is no token, so it will not serve on {address}"), remedy)]
        }
    };
    findings.push(match service::listen(address).await {
        Ok(_) => CHECK.ok(format!("not running; {address} is free for it")),
        Err(error)
            if error.downcast_ref().map(std::io::Error::kind) == Some(std::io::ErrorKind::AddrInUse) =>
        {
            let remedy = "read the worker's log; if another program holds that address, set worker.port";
            run_command(&format!("http://{}", reachable(address)), "doctor", token, remedy).await
        }
        Err(error) => CHECK.failure(
            format!("{address} cannot be used: {}", error.root_cause()),
            "correct worker.host or worker.port",
        ),
    });
    findings
}

/// One of a gateway's workers.
pub(super) async fn remote(url: &str, settings: &WorkerSettings) -> Finding {
    run_command(
        url,
        // On one of several workers, an empty folder `default` could be taken for the agent's workspace.
        if settings.is_list { "doctor" } else { "default" },
        settings.token.as_ref(),
        "start the worker, or correct its address; `operator doctor --worker` there says more",
    )
    .await
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}

/// Runs `true` there, which proves the address, the token and the worker's sandbox.
async fn run_command(url: &str, workspace: &str, token: Option<&Secret>, remedy: &str) -> Finding {
    let route = client::Route::to_worker(url);
    let exchange = async {
        let request =
            route.builder().timeout(PATIENCE).build()?.post(format!("{url}/workspaces/{workspace}/exec"));
        let request = request.header("X-Internal-Token", token.map_or("", Secret::expose));
        let response = request.json(&json!({"command": "true"})).send().await?;
        let status = response.status();
        let (body, _) = client::read_capped(response, MAX_ANSWER_BYTES).await?;
        Ok((status, serde_json::from_slice::<Value>(&body).unwrap_or_default()))
    };
    match exchange.await.map_err(|error| route.describe(error)) {
        Ok((StatusCode::OK, answer)) if answer["exit_code"] == 0 => CHECK.ok(format!("{url} ran a command")),
        Ok((StatusCode::UNAUTHORIZED, _)) => {
            CHECK.failure(format!("{url} does not accept the token"), "give both sides the same worker.token")
        }
        Ok((StatusCode::TOO_MANY_REQUESTS, _)) => {
            CHECK.warning(format!("{url} is too busy to run a command"), "raise its worker.concurrency")
        }
        Ok((status, answer)) => {
            let why = answer["error"].as_str().or(answer["stderr"].as_str()).unwrap_or_default();
            CHECK
                .failure(format!("{url} did not run `true` (HTTP {status}) {}", text::clip(why, 300)), remedy)
        }
        Err(why) => CHECK.failure(format!("cannot reach {url}: {why}"), remedy),
    }
}
