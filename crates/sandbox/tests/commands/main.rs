//! Runs real commands. Each tier starts this executable again as the kind of host that it stands for,
//! and there runs every check. All targets are files, sockets and processes that the checks make.

#[cfg(target_os = "linux")]
mod containment;
#[cfg(target_os = "linux")]
mod devices;
#[cfg(target_os = "linux")]
mod folders;
#[cfg(target_os = "linux")]
mod hosts;
#[cfg(target_os = "linux")]
mod lifetime;
#[cfg(target_os = "linux")]
mod private_network;
mod scene;
#[cfg(target_os = "linux")]
mod tiers;
mod work;

use libtest_mimic::{Arguments, Trial};

/// Makes a trial of each async function that takes a `&Scene`.
#[macro_export]
macro_rules! checks {
    ($($check:ident),+ $(,)?) => {
        pub(crate) fn trials(backend: operator_sandbox::Backend) -> Vec<libtest_mimic::Trial> {
            vec![$($crate::scene::trial(stringify!($check), backend, $check)),+]
        }
    };
}

fn main() {
    operator_sandbox::run_launcher_if_asked();
    #[cfg(target_os = "linux")]
    lifetime::act_as_daemon_if_asked();
    libtest_mimic::run(&Arguments::from_args(), trials()).exit();
}

#[cfg(target_os = "linux")]
fn trials() -> Vec<Trial> {
    match tiers::current() {
        Some(tier) if tiers::is_for_hosts() => hosts::trials_for(tier),
        Some(tier) => {
            let backend = tier.enter();
            [containment::trials, devices::trials, folders::trials, lifetime::trials, work::trials]
                .iter()
                .flat_map(|of| of(backend))
                .collect()
        }
        None => tiers::trials(),
    }
}

#[cfg(not(target_os = "linux"))]
fn trials() -> Vec<Trial> {
    work::trials(operator_sandbox::Backend::Auto)
}
