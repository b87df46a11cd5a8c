//! End-to-end tests: the real binary against stand-ins on loopback. `support` explains the tools.

mod support;

mod access;
mod approvals;
mod attachments;
mod audit;
mod commands;
mod compaction;
mod config;
mod connections;
mod damage;
mod delivery;
mod discord;
mod doctor;
mod exec;
mod file_tools;
mod formats;
mod git;
mod main_job;
mod mcp;
mod onboard;
mod operations;
mod policy;
mod prompt;
mod providers;
mod recovery;
mod replies;
mod sandbox;
mod schedules;
mod slack;
mod telegram;
mod terminal;
mod threads;
mod tls;
mod web;
mod worker;
