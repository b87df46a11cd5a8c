//! End-to-end tests: the real binary against stand-ins on loopback. `support` explains the tools.

mod support;

mod config;
mod main_job;
