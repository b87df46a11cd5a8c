//! Stand-ins for the chat platforms and model providers, and the means to run the binary against them.
//!
//! Tests are synchronous: each stand-in serves loopback from a thread of its own. `chat`, `model`, `server`
//! and `wait` refer to nothing else, so a benchmark can include them alone.

// Each target that includes this module uses a different part of it.
#![allow(dead_code, unused_imports)]

pub(crate) mod chat;
pub(crate) mod model;
pub(crate) mod network;
pub(crate) mod postgres;
pub(crate) mod process;
pub(crate) mod pty;
pub(crate) mod relay;
pub(crate) mod replica;
pub(crate) mod samples;
pub(crate) mod server;
pub(crate) mod wait;
pub(crate) mod world;

pub(crate) use chat::{
    Ability, Chat, Fault, File, Frame, Message, Platform, Scene, Service, on_every_platform,
};
pub(crate) use model::{Api, Model, Step, call, exec, fail, say};
pub(crate) use postgres::{Database, Postgres, on_both_databases, on_every_platform_and_postgres};
pub(crate) use process::{Finished, Signal, running, unique_sleep};
pub(crate) use relay::{Cut, Relay};
pub(crate) use replica::Replica;
pub(crate) use serde_json::{Value, json};
pub(crate) use wait::eventually;
pub(crate) use world::{CANARY, World};

#[track_caller]
pub(crate) fn assert_has(text: &str, needle: &str) {
    assert!(text.contains(needle), "{needle:?} is missing from: {text:.3000}");
}

#[track_caller]
pub(crate) fn assert_lacks(text: &str, needle: &str) {
    assert!(!text.contains(needle), "{needle:?} must not be in: {text:.3000}");
}

/// For wording that is not promised: one of `words` must appear, in any letter case.
#[track_caller]
pub(crate) fn assert_mentions(text: &str, words: &[&str]) {
    let lower = text.to_lowercase();
    assert!(words.iter().any(|word| lower.contains(word)), "none of {words:?} is in: {text:.3000}");
}
