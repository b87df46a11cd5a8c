//! An AI agent with a sandboxed shell and files, for your chats.
//! docs/architecture.md is the map.

mod backoff;
mod budget;
mod chat;
mod cli;
mod client;
mod config;
mod daemon;
mod dashboard;
mod gate;
mod history;
mod http;
mod metrics;
mod models;
mod offload;
mod scheduler;
mod service;
mod store;
mod text;
mod tools;
mod turn;
mod worker;
mod workspace;

fn main() -> std::process::ExitCode {
    operator_sandbox::run_launcher_if_asked();
    operator_documents::run_parser_if_asked();
    operator_sandbox::release_large_blocks_at_once();
    cli::main()
}
