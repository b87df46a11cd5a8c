//! `operator worker`: many workspaces over HTTP, behind the same gate as the gateway's.

mod access;
mod api;
mod commands;
mod error;
mod files;
mod folders;
mod openapi;
mod request;

use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Router, middleware};
use tokio::sync::watch;

use self::api::{Api, Current};
use crate::config::{Config, ConfigError, Role, Source};
use crate::gate::Gate;
use crate::http::Server;
use crate::service::{self, Signal, Signals};
use crate::store::{MemberKind, Store};
use crate::workspace::keep_maintaining_undo;

/// The routes that a gateway serves to other programs.
pub(crate) fn api_routes(current: impl Fn() -> Current + Clone + Send + Sync + 'static) -> Router {
    let api = Api::new(Role::Gateway, current);
    let exec = post(commands::exec).fallback(error::wrong_method);
    let exec = exec.layer(middleware::from_fn_with_state(api.clone(), access::require_bearer));
    Router::new().route("/api/workspaces/{id}/exec", exec).with_state(api)
}

fn worker_routes(api: Api) -> Router {
    openapi::documented_routes()
        .route("/workspaces/{id}/delegated", post(commands::delegated))
        .route("/workspaces/{id}/undo", post(commands::delegated))
        .route("/workspaces/{id}/undo/stop", post(commands::stop_turn))
        .route("/folders", get(folders::list))
        .route("/folders/{id}", get(folders::show).put(folders::make))
        .fallback(error::no_route)
        .method_not_allowed_fallback(error::wrong_method)
        .layer(middleware::from_fn_with_state(api.clone(), access::require_token))
        .with_state(api)
}

pub(crate) async fn serve(config: Config, source: Source, no_token: bool) -> anyhow::Result<()> {
    access::check_token_setting(&config, no_token)?;
    let mut signals = Signals::new()?;
    let store = Store::open(&config.gateway.state_dir, config.gateway.database.as_ref())?;
    store.join(service::profile(MemberKind::Worker, config.worker.address.port())).await?;
    tokio::spawn(crate::workspace::keep_removing_unused_temp_folders(config.gateway.state_dir.clone()));
    let listener = service::listen(config.worker.address).await?;
    let status = format!("serving {} on {}", config.worker.root.display(), listener.local_addr()?);
    let (updates, current) = watch::channel(open_gate(config, &store, None));
    let api = Api::new(Role::Worker, move || current.borrow().clone());
    tracing::info!("{status}");
    service::notify_ready(&status);

    let until_stopped = async {
        while let Signal::Reload = signals.next().await {
            let previous = updates.borrow().clone();
            match reload(&source, &previous.0, no_token) {
                Ok(config) => {
                    updates.send_replace(open_gate(config, &store, Some(&previous.1)));
                    tracing::info!("reloaded the settings");
                }
                Err(error) => tracing::error!("the settings stay as they were: {error}"),
            }
        }
    };
    let mut server = Server::default();
    tokio::select! {
        () = until_stopped => {}
        () = server.serve(listener, worker_routes(api.clone())) => {}
        () = keep_maintaining_undo(|| api.gate()) => {}
        _ = service::keep_watch(store.clone()) => {}
        _ = service::keep_pruning(store.clone(), || api.config().gateway.retention) => {}
    }
    service::notify_stopping();
    server.close().await;
    // This queues behind the records of the interrupted calls, so they are on disk when it returns.
    store.leave().await;
    Ok(())
}

fn open_gate(config: Config, store: &Store, previous: Option<&Gate>) -> Current {
    let config = Arc::new(config);
    let gate = Gate::new(Arc::clone(&config), Role::Worker, store.clone(), previous);
    // The self-test tells the log at once of a sandbox that does not work.
    let tested = Arc::clone(&gate);
    tokio::spawn(async move { tested.confinement().await });
    (config, gate)
}

fn reload(source: &Source, previous: &Config, no_token: bool) -> Result<Config, ConfigError> {
    let mut config = source.load(Role::Worker)?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if config.worker.address != previous.worker.address
        || config.gateway.state_dir != previous.gateway.state_dir
        || config.gateway.database != previous.gateway.database
    {
        tracing::warn!(
            "worker.host, worker.port, gateway.state_dir and gateway.database_url change only at a restart"
        );
        config.worker.address = previous.worker.address;
        config.gateway.database.clone_from(&previous.gateway.database);
        config.gateway.state_dir.clone_from(&previous.gateway.state_dir);
    }
    access::check_token_setting(&config, no_token)?;
    Ok(config)
}
